//! Made-up jobs of up to 64 ranks in tensor, data and pipeline groups, each with one planted fault.

use super::*;
use hsatap_trace::Function;
use hsatap_trace::synthetic::job::{Call, Job, Recording, Step};

const SEEDS: u64 = 250;
const STEPS: usize = 8;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Fault {
    Asleep,
    Spinning,
    Dead,
    NoTrace,
    Skipped,
    Swapped,
    Size,
    Function,
}

/// Changes a rank's program at one of its calls in the last steps. Returns false if that one won't do.
fn plant(program: &mut Vec<Step>, fault: Fault, random: &mut fastrand::Rng) -> bool {
    let calls = program
        .iter()
        .enumerate()
        .filter_map(|(at, step)| match step {
            Step::Call(call) => Some((at, *call)),
            _ => None,
        });
    let calls = Vec::from_iter(calls);
    let nth = random.usize(calls.len() * (STEPS - 3) / STEPS..calls.len());
    let (at, call) = calls[nth];
    match fault {
        Fault::Asleep | Fault::NoTrace => program.insert(at, Step::Host(u64::MAX)),
        Fault::Spinning => program.insert(at, Step::Compute(u64::MAX)),
        Fault::Dead => program.insert(at, Step::Die),
        Fault::Skipped => drop(program.remove(at)),
        Fault::Swapped => match calls.get(nth + 1) {
            Some(&(next, other)) if other.communicator != call.communicator => {
                program.swap(at, next)
            }
            _ => return false,
        },
        Fault::Size => {
            program[at] = Step::Call(Call {
                count: call.count + 1,
                ..call
            })
        }
        Fault::Function if call.function.is_point_to_point() => return false,
        Fault::Function => {
            program[at] = Step::Call(Call {
                function: Function::AllGather,
                ..call
            })
        }
    }
    true
}

/// Nothing if the job gets to its end in spite of the fault.
fn explain_seed(seed: u64, has_identity: bool) -> Option<(Fault, u32, Recording, Explanation)> {
    use Fault::*;
    let mut random = fastrand::Rng::with_seed(seed);
    let mut shapes = std::iter::repeat_with(|| {
        [
            random.usize(1..=8),
            random.usize(1..=4),
            random.usize(1..=4),
        ]
    });
    let shape = shapes.find(|it| (2..=64).contains(&it.iter().product::<usize>()))?;
    let mut job = Job::grid(shape, STEPS, random.usize(1..=3), random.bool());
    let fault = random.choice([
        Asleep, Spinning, Dead, NoTrace, Skipped, Swapped, Size, Function,
    ])?;
    let guilty = random.usize(..job.programs.len());
    plant(&mut job.programs[guilty], fault, &mut random).then_some(())?;
    let recording = Recording {
        has_identity,
        is_light: random.u8(..4) == 0,
        host_skew_ns: random.bool().then_some(300 * MS),
        until_ns: MINUTE,
    };
    let folder = tempfile::tempdir().unwrap();
    let is_over = job.write(folder.path(), recording).unwrap();
    // The writer keeps its files mapped, so only this gives their room back.
    let remove = |rank: usize| {
        let path = folder.path().join(format!("{rank}.hsatap"));
        std::fs::File::create(&path)
            .and_then(|_| std::fs::remove_file(path))
            .unwrap();
    };
    if fault == NoTrace {
        remove(guilty);
    }
    let explanation = explain_folder(&folder, &Options::default());
    (0..job.programs.len()).for_each(remove);
    (!is_over).then_some((fault, guilty as u32, recording, explanation))
}

/// `FIRST_SEED` chooses others.
fn seeds() -> std::ops::Range<u64> {
    let first = std::env::var("FIRST_SEED").map_or(0, |it| it.parse().unwrap());
    first..first + SEEDS
}

fn all_suspects(explanation: &Explanation) -> Vec<Option<u32>> {
    let suspects = explanation.findings.iter().flat_map(|it| &it.suspects);
    Vec::from_iter(std::collections::BTreeSet::from_iter(
        suspects.map(|it| it.rank),
    ))
}

#[test]
fn with_identity_the_suspect_is_always_right() {
    let mut hung = 0;
    for seed in seeds() {
        let Some((fault, guilty, recording, explanation)) = explain_seed(seed, true) else {
            continue;
        };
        let (suspects, text) = (all_suspects(&explanation), format!("{explanation:#}"));
        // Light mode cannot tell a stuck kernel from the collective behind it.
        let cannot_tell = recording.is_light
            && fault == Fault::Spinning
            && text.contains("HSATAP_MODE=full tells");
        let is_right = suspects == [Some(guilty)] || suspects.is_empty() && cannot_tell;
        assert!(
            is_right && !text.contains("network"),
            "seed {seed}: {fault:?} in rank {guilty}, not {suspects:?}\n{text}"
        );
        hung += 1;
    }
    assert!(hung > SEEDS * 3 / 4, "{hung}");
}

#[test]
fn without_identity_the_suspect_is_never_wrong() {
    let mut named = 0;
    for seed in seeds() {
        let Some((fault, guilty, recording, explanation)) = explain_seed(seed, false) else {
            continue;
        };
        let (suspects, text) = (all_suspects(&explanation), format!("{explanation:#}"));
        let must_name =
            matches!(fault, Fault::Dead) || fault == Fault::Spinning && !recording.is_light;
        let is_right = suspects == [Some(guilty)] || suspects.is_empty() && !must_name;
        assert!(
            is_right && !text.contains("network"),
            "seed {seed}: {fault:?} in rank {guilty}, not {suspects:?}\n{text}"
        );
        named += suspects.len() as u64;
    }
    assert!(named > SEEDS / 3, "{named}");
}
