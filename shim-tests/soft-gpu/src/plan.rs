//! Which kernels are not interpreted, and how long those last instead.
//!
//! A modelled kernel lasts 3 µs plus 0.5 ns for each work-item, and at most 5 ms. The runtimes' own copy
//! and fill kernels are always interpreted.

use std::time::Duration;

const BASE_TIME: Duration = Duration::from_micros(3);
const ITEMS_PER_NS: u64 = 2;
const LONGEST_MODELLED_TIME: Duration = Duration::from_millis(5);
const LONGEST_CHOSEN_TIME: Duration = Duration::from_secs(3600);
/// How the copy, fill and set-up kernels of HIP and OpenCL begin. ROCr's have no name.
const RUNTIME_PREFIX: &str = "__amd_rocclr_";
/// RCCL's kernels have both in their symbols. The second is the type of their argument.
const RCCL_MARKS: [&str; 2] = ["ncclDevKernel_Generic_", "ncclDevKernelArgsStorage"];

/// A kernel's symbol, in which `*` stands for any text.
#[derive(Debug, PartialEq)]
struct Pattern(String);

impl Pattern {
    fn parse(text: &str) -> Option<Self> {
        let text = text.trim();
        let is_stray = |letter: char| letter.is_whitespace() || ",:=".contains(letter);
        (!text.is_empty() && !text.contains(is_stray)).then(|| Self(text.to_owned()))
    }

    fn matches(&self, name: &str) -> bool {
        let mut pieces = self.0.split('*');
        let Some(rest) = pieces.next().and_then(|first| name.strip_prefix(first)) else {
            return false;
        };
        let Some(last) = pieces.next_back() else {
            return rest.is_empty();
        };
        pieces
            .try_fold(rest, |rest, piece| Some(rest.split_once(piece)?.1))
            .is_some_and(|rest| rest.ends_with(last))
    }
}

/// The launch that never ends.
#[derive(Debug, PartialEq)]
pub struct Hang {
    kernels: Pattern,
    /// Counts from 1, over all the kernels that match.
    pub launch: u64,
}

impl Hang {
    /// Reads `NAME` or `NAME:N`.
    pub fn parse(value: &str) -> Result<Self, String> {
        let (name, launch) = value.split_once(':').unwrap_or((value, "1"));
        let launch = launch.trim().parse().ok().filter(|&launch| launch > 0);
        match (Pattern::parse(name), launch) {
            (Some(kernels), Some(launch)) => Ok(Self { kernels, launch }),
            _ => Err(format!(
                "SOFTGPU_HANG is {value:?}; set it to a kernel's symbol, \
                 or to SYMBOL:N for its Nth launch, counting from 1"
            )),
        }
    }
}

/// The time that some kernels take, whatever their grid.
#[derive(Debug, PartialEq)]
pub struct ChosenTime {
    kernels: Pattern,
    time: Duration,
}

impl ChosenTime {
    /// Reads `NAME=TIME,NAME=TIME`.
    pub fn parse_list(value: &str) -> Result<Vec<Self>, String> {
        let parse = |entry| {
            Self::parse(entry).ok_or_else(|| {
                format!(
                    "SOFTGPU_KERNEL_TIMES has {entry:?}; set it to a list like \
                     SYMBOL=20ms,SYMBOL=5us, with whole numbers of us, ms or s from 1us to {}s",
                    LONGEST_CHOSEN_TIME.as_secs()
                )
            })
        };
        value.split(',').map(parse).collect()
    }

    fn parse(entry: &str) -> Option<Self> {
        let (name, time) = entry.trim().split_once('=')?;
        let (count, unit) = time.split_at(time.find(|letter: char| !letter.is_ascii_digit())?);
        let count = count.parse().ok()?;
        let time = match unit {
            "us" => Duration::from_micros(count),
            "ms" => Duration::from_millis(count),
            "s" => Duration::from_secs(count),
            _ => return None,
        };
        let kernels = Pattern::parse(name)?;
        (!time.is_zero() && time <= LONGEST_CHOSEN_TIME).then_some(Self { kernels, time })
    }
}

/// What decides how long a kernel runs.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Timing {
    #[default]
    Interpreted,
    ByGrid,
    /// By the peers that an RCCL kernel waits for, and the bytes that it moves.
    ByPeers,
    Chosen(Duration),
}

impl Timing {
    /// How long a launch of `grid` work-items lasts, if that is known at its start.
    pub fn time(self, grid: [u32; 3]) -> Option<Duration> {
        match self {
            Self::Interpreted | Self::ByPeers => None,
            Self::Chosen(time) => Some(time),
            Self::ByGrid => {
                let items = grid.map(u64::from).into_iter().fold(1, u64::saturating_mul);
                let time = BASE_TIME + Duration::from_nanos(items / ITEMS_PER_NS);
                Some(time.min(LONGEST_MODELLED_TIME))
            }
        }
    }
}

/// What the plan has in store for one kernel.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Treatment {
    pub timing: Timing,
    /// Its launches count towards the one that hangs.
    pub may_hang: bool,
}

/// The settings that replace interpretation. By default none does.
#[derive(Debug, Default, PartialEq)]
pub struct KernelPlan {
    /// Whether kernels without a chosen time are timed by their grid.
    pub models_all: bool,
    /// The first that matches counts.
    pub times: Vec<ChosenTime>,
    pub hang: Option<Hang>,
}

impl KernelPlan {
    /// Whether all kernels are treated alike, so that no name needs looking up.
    pub fn interprets_all(&self) -> bool {
        *self == Self::default()
    }

    /// The runtimes' own kernels are always interpreted, since the runtimes rely on their results.
    pub fn treatment(&self, name: Option<&str>) -> Treatment {
        let Some(name) = name.filter(|name| !name.starts_with(RUNTIME_PREFIX)) else {
            return Treatment::default();
        };
        let chosen = self.times.iter().find(|time| time.kernels.matches(name));
        let hang = self.hang.as_ref();
        let is_rccl = || RCCL_MARKS.iter().all(|mark| name.contains(mark));
        Treatment {
            timing: match chosen {
                Some(chosen) => Timing::Chosen(chosen.time),
                None if self.models_all && is_rccl() => Timing::ByPeers,
                None if self.models_all => Timing::ByGrid,
                None => Timing::Interpreted,
            },
            may_hang: hang.is_some_and(|hang| hang.kernels.matches(name)),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pattern_is_the_whole_symbol_unless_it_has_stars() {
        let matches = |pattern| Pattern::parse(pattern).unwrap().matches("_Z4scanPf");
        for pattern in ["_Z4scanPf", "*scan*", "_Z*", "*Pf", "*", "_*s*n*f"] {
            assert!(matches(pattern), "{pattern}");
        }
        for pattern in ["scan", "_Z4scan", "*scan", "*n*s*", "_Z4scanPf*f"] {
            assert!(!matches(pattern), "{pattern}");
        }
    }

    #[test]
    fn the_modelled_time_grows_with_the_grid_up_to_a_limit() {
        let ns = |grid| Timing::ByGrid.time(grid).unwrap().as_nanos();
        assert_eq!(ns([1, 1, 1]), 3_000);
        assert_eq!(ns([1000, 10, 2]), 13_000);
        assert_eq!(ns([u32::MAX; 3]), 5_000_000);
    }

    #[test]
    fn the_first_chosen_time_wins_and_the_runtimes_kernels_are_spared() {
        let plan = KernelPlan {
            models_all: true,
            times: ChosenTime::parse_list("slow=2s, s*=7us, *copy*=1ms").unwrap(),
            hang: Some(Hang::parse("*").unwrap()),
        };
        let timing = |name| plan.treatment(Some(name)).timing;
        assert_eq!(timing("slow"), Timing::Chosen(Duration::from_secs(2)));
        assert_eq!(timing("scan"), Timing::Chosen(Duration::from_micros(7)));
        assert_eq!(timing("other"), Timing::ByGrid);
        let rccl = "_Z23ncclDevKernel_Generic_224ncclDevKernelArgsStorageILm4096EE";
        assert_eq!(timing(rccl), Timing::ByPeers);
        assert_eq!(timing("ncclDevKernel_Generic_2"), Timing::ByGrid);
        for name in [None, Some("__amd_rocclr_copyBuffer")] {
            assert_eq!(plan.treatment(name), Treatment::default());
        }
    }

    #[test]
    fn a_bad_value_is_quoted_with_the_right_form() {
        for value in [":2", "k:", "k:0", "k:-1", "k:two", "ns::k", "a,b", "a b"] {
            let message = Hang::parse(value).unwrap_err();
            assert!(message.contains(value) && message.contains("SYMBOL:N"));
        }
        for entry in ["", "k", "=1s", "k=5", "k=ms", "k=0s", "k=1.5s", "k=3601s"] {
            let message = ChosenTime::parse_list(&format!("good=1s,{entry}")).unwrap_err();
            assert!(message.contains(&format!("{entry:?}")) && message.contains("SYMBOL=20ms"));
        }
    }
}
