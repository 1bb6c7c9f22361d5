//! Small programs, with the encodings that `llvm-mc -arch=amdgcn -mcpu=gfx906` gives them.

use super::bus::Bus;
use super::control::S_ENDPGM;
use super::wave::{EXEC, VCC, Wave};
use super::*;

const KERNEL: u64 = 0x1000;
const ENTRY: u64 = KERNEL + 256;
/// One page, which is also the kernel's argument block.
const DATA: u64 = 0x8000;

/// Memory with a kernel that finds `DATA` in s[0:1] and its workgroup's x in s2.
struct Bench(Memory, Option<WaveSync>);

impl Bench {
    fn new(program: &[&[u32]]) -> Self {
        let mut memory = Memory::default();
        memory.map_zeroed(KERNEL, 4096);
        memory.map_zeroed(DATA, 4096);
        for (offset, value) in [(16, ENTRY - KERNEL), (52, 2 << 1 | 1 << 7), (56, 1 << 3)] {
            memory.store(KERNEL + offset, 4, value).unwrap();
        }
        let words = program.concat().into_iter().chain([S_ENDPGM]);
        for (address, word) in (ENTRY..).step_by(4).zip(words) {
            memory.store(address, 4, word.into()).unwrap();
        }
        Self(memory, None)
    }

    fn environment(&self) -> Environment<'_> {
        Environment {
            memory: &self.0,
            clock: Clock::new(0, 0),
            interrupt: &|_| {},
            wave_sync: self.1.as_ref(),
        }
    }

    fn launch(&self, items: u32, per_group: u32) -> Launch {
        Launch {
            descriptor: Descriptor::read(&self.0, KERNEL).unwrap(),
            packet: [0; 8],
            grid: [items, 1, 1],
            workgroup: [per_group, 1, 1],
            group_bytes: 1024,
            arguments: DATA,
            queue: 0,
            index: 0,
        }
    }

    /// Runs slices until the kernel does something other than use up its budget.
    fn run(&self, dispatch: &mut Dispatch) -> Result<Pause, Stop> {
        let mut slices = (0..1000).map(|_| dispatch.run(&self.environment()));
        slices
            .find(|outcome| *outcome != Ok(Pause::OutOfBudget))
            .expect("the kernel never ends")
    }

    fn dispatch(&self, items: u32, per_group: u32) -> Result<Pause, Stop> {
        self.run(&mut Dispatch::new(self.launch(items, per_group)))
    }

    fn word(&self, index: u64) -> u64 {
        self.0.load(DATA + 4 * index, 4).unwrap()
    }
}

/// Runs one wave of four lanes with `DATA` in s[0:1] and the lane's number in v0.
fn wave_after(program: &[&[u32]]) -> Wave {
    let bench = Bench::new(program);
    let mut wave = Wave::default();
    wave.pc = ENTRY;
    wave.set_pair(0, DATA);
    wave.set_pair(EXEC, 0b1111);
    *wave.vector_mut(0) = std::array::from_fn(|lane| lane as u32);
    let (environment, launch) = (&bench.environment(), &bench.launch(4, 4));
    wave.run(
        &mut Bus {
            environment,
            launch,
            lds: &mut [],
        },
        &mut 1000,
    )
    .unwrap();
    wave
}

fn lanes(wave: &Wave, register: u32) -> [u32; 4] {
    *wave.vector(register).first_chunk().unwrap()
}

#[test]
fn scalar_carries_and_fields() {
    let wave = wave_after(&[
        &[0x8002_82c1],              // s_add_u32 s2, -1, 2
        &[0x8203_8084],              // s_addc_u32 s3, 4, 0
        &[0xbe84_00ff, 0x00ab_cd80], // s_mov_b32 s4, 0xabcd80
        &[0x9305_ff04, 0x0008_0008], // s_bfe_i32 s5, s4, 0x80008
        &[0x8e86_a002],              // s_lshl_b64 s[6:7], s[2:3], 32
        &[0xbe88_1204],              // s_flbit_i32_b32 s8, s4
        &[0x8189_81ff, 0x8000_0000], // s_sub_i32 s9, 0x80000000, 1
    ]);
    assert_eq!(wave.pair(2), 5 << 32 | 1);
    assert_eq!(wave.scalar(5), 0xffff_ffcd);
    assert_eq!(wave.pair(6), 1 << 32);
    assert_eq!(wave.scalar(8), 8);
    assert!(wave.scc, "the subtraction overflows");
}

#[test]
fn a_loop_branches_backwards() {
    let wave = wave_after(&[
        &[0x8102_8102], // s_add_i32 s2, s2, 1
        &[0x8103_0203], // s_add_i32 s3, s3, s2
        &[0xb602_000a], // s_cmpk_lt_u32 s2, 10
        &[0xbf85_fffc], // s_cbranch_scc1 -4
    ]);
    assert_eq!(wave.scalar(3), 55);
}

#[test]
fn inactive_lanes_keep_their_values() {
    let wave = wave_after(&[
        &[0x7e02_0287], // v_mov_b32 v1, 7
        &[0x7d9a_0081], // v_cmp_ne_u32 vcc, 1, v0
        &[0xbe82_206a], // s_and_saveexec_b64 s[2:3], vcc
        &[0x6802_008a], // v_add_u32 v1, 10, v0
        &[0x7da8_0083], // v_cmpx_gt_i32 vcc, 3, v0
    ]);
    assert_eq!(lanes(&wave, 1), [10, 7, 12, 13]);
    assert_eq!(
        [2, VCC, EXEC].map(|code| wave.pair(code)),
        [0b1111, 0b0101, 0b0101]
    );
}

#[test]
fn vector_carries_are_per_lane() {
    let wave = wave_after(&[
        &[0xd119_0201, 0x0002_00c2], // v_add_co_u32 v1, s[2:3], -2, v0
        &[0xd11c_0402, 0x0009_0080], // v_addc_co_u32 v2, s[4:5], 0, 0, s[2:3]
        &[0xd1e8_0403, 0x0405_8300], // v_mad_u64_u32 v[3:4], s[4:5], v0, -1, v[1:2]
        &[0xd135_8005, 0x0001_0500], // v_sub_u32 v5, v0, 2 clamp
    ]);
    assert_eq!(lanes(&wave, 2), [0, 0, 1, 1]);
    assert_eq!(wave.lane(3, 3, true), 3 * 0xffff_ffff + (1 << 32 | 1));
    assert_eq!(lanes(&wave, 5), [0, 0, 0, 1]);
}

#[test]
fn floats_take_constants_and_modifiers() {
    let wave = wave_after(&[
        &[0x7e02_0d00],              // v_cvt_f32_u32 v1, v0
        &[0x3004_02f4, 0xc040_0000], // v_madak_f32 v2, 2.0, v1, 0xc0400000
        &[0xd105_0103, 0x2001_e102], // v_mul_f32 v3, -|v2|, 0.5
        &[0x7e08_2103],              // v_cvt_f64_f32 v[4:5], v3
        &[0xd280_0004, 0x0001_ed04], // v_add_f64 v[4:5], v[4:5], 4.0
        &[0x7e0c_4f02],              // v_sqrt_f32 v6, v2
        &[0xd041_0002, 0x0001_ed06], // v_cmp_lt_f32 s[2:3], v6, 4.0
        &[0xd049_0004, 0x0001_ed06], // v_cmp_nge_f32 s[4:5], v6, 4.0
    ]);
    assert_eq!(
        lanes(&wave, 3).map(f32::from_bits),
        [-1.5, -0.5, -0.5, -1.5]
    );
    assert_eq!(f64::from_bits(wave.lane(4, 0, true)), 2.5);
    assert_eq!(
        [wave.pair(2), wave.pair(4)],
        [0b1100, 0b1111],
        "lanes 0 and 1 are NaN"
    );
}

#[test]
fn sdwa_selects_bytes_and_halves() {
    let wave = wave_after(&[
        &[0x7e02_02ff, 0x1234_fe78], // v_mov_b32 v1, 0x1234fe78
        &[0x6804_00f9, 0x0609_1601], // v_add_u32_sdwa v2, sext(v1), v0 dst_sel:DWORD src0_sel:BYTE_1 src1_sel:DWORD
        &[0x7e02_02f9, 0x0006_1500], // v_mov_b32_sdwa v1, v0 dst_sel:WORD_1 dst_unused:UNUSED_PRESERVE src0_sel:DWORD
    ]);
    assert_eq!(lanes(&wave, 2).map(u32::cast_signed), [-2, -1, 0, 1]);
    assert_eq!(lanes(&wave, 1)[3], 0x0003_fe78);
}

#[test]
fn loads_stores_and_atomics_agree() {
    let wave = wave_after(&[
        &[0x7e02_0280],              // v_mov_b32 v1, 0
        &[0x7e04_02ff, 0x0000_0060], // v_mov_b32 v2, 0x60
        &[0xdd09_8008, 0x0300_0201], // global_atomic_add v3, v1, v2, s[0:1] offset:8 glc
        &[0xdc44_8008, 0x0400_0001], // global_load_sbyte v4, v1, s[0:1] offset:8
        &[0x7e0c_02ff, 0x0000_0180], // v_mov_b32 v6, 0x180
        &[0x680a_0081],              // v_add_u32 v5, 1, v0
        &[0xdd05_8008, 0x0700_0501], // global_atomic_cmpswap v7, v1, v[5:6], s[0:1] offset:8 glc
        &[0xc006_0080, 0x0000_0004], // s_load_dwordx2 s[2:3], s[0:1], 0x4
    ]);
    assert_eq!(lanes(&wave, 3), [0, 0x60, 0xc0, 0x120]);
    assert_eq!(lanes(&wave, 4), [0xffff_ff80; 4]);
    assert_eq!(
        lanes(&wave, 7),
        [0x180, 1, 1, 1],
        "only the first swap succeeds"
    );
    assert_eq!(wave.pair(2), 1 << 32);
}

#[test]
fn every_item_of_a_ragged_grid_runs_once() {
    let bench = Bench::new(&[
        &[0xb782_0064],              // s_mulk_i32 s2, 100
        &[0xd1fe_0001, 0x020a_0002], // v_add_lshl_u32 v1, s2, v0, 2
        &[0x7e04_0281],              // v_mov_b32 v2, 1
        &[0xdd08_8000, 0x0000_0201], // global_atomic_add v1, v2, s[0:1]
    ]);
    assert_eq!(bench.dispatch(1001, 100), Ok(Pause::Finished));
    assert!((0..1024).all(|index| bench.word(index) == u64::from(index < 1001)));
}

#[test]
fn waves_meet_at_a_barrier() {
    let bench = Bench::new(&[
        &[0x2402_0082],              // v_lshlrev_b32 v1, 2, v0
        &[0xd81a_0000, 0x0000_0001], // ds_write_b32 v1, v0
        &[0xbf8a_0000],              // s_barrier
        &[0x6a04_02ff, 0x0000_01fc], // v_sub_u32 v2, 508, v1
        &[0xd86c_0000, 0x0300_0002], // ds_read_b32 v3, v2
        &[0xdc70_8000, 0x0000_0301], // global_store_dword v1, v3, s[0:1]
    ]);
    assert_eq!(bench.dispatch(128, 128), Ok(Pause::Finished));
    assert!((0..128).all(|index| bench.word(index) == 127 - index));
}

#[test]
fn a_sleeping_kernel_resumes() {
    let bench = Bench::new(&[
        &[0xbf8e_0001],              // s_sleep 1
        &[0xc002_00c0, 0x0000_0000], // s_load_dword s3, s[0:1], 0x0
        &[0xbf06_8003],              // s_cmp_eq_u32 s3, 0
        &[0xbf85_fffb],              // s_cbranch_scc1 -5
    ]);
    let mut dispatch = Dispatch::new(bench.launch(128, 64));
    for _ in 0..3 {
        assert_eq!(bench.run(&mut dispatch), Ok(Pause::Waiting));
    }
    bench.0.store(DATA, 4, 1).unwrap();
    assert_eq!(bench.run(&mut dispatch), Ok(Pause::Finished));
}

#[test]
fn a_spinning_workgroup_does_not_starve_the_one_it_waits_for() {
    let bench = Bench::new(&[
        &[0x7e02_0281],              // v_mov_b32 v1, 1
        &[0xdd08_8000, 0x0000_0100], // global_atomic_add v0, v1, s[0:1]
        &[0xc002_00c0, 0x0000_0000], // s_load_dword s3, s[0:1], 0x0
        &[0xbf0a_8303],              // s_cmp_lt_u32 s3, 3
        &[0xbf85_fffc],              // s_cbranch_scc1 -4
    ]);
    assert_eq!(bench.dispatch(3, 1), Ok(Pause::Finished));
}

#[test]
fn three_workgroups_meet_at_the_grid_barrier_time_after_time() {
    const SET_COUNT: &[u32] = &[0x7e02_0282]; // v_mov_b32 v1, 2
    const BARRIER: &[u32] = &[0xd93b_0000, 0x0000_0001]; // ds_gws_barrier v1 gds
    let mut init = Bench::new(&[SET_COUNT, &[0xd933_0000, 0x0000_0001]]); // ds_gws_init v1 gds
    assert_eq!(init.dispatch(1, 1), Err(Stop::Trap), "an ordinary queue");
    init.1 = Some(WaveSync::default());
    assert_eq!(init.dispatch(1, 1), Ok(Pause::Finished));

    // Each workgroup counts itself in word 0, then adds the count that it sees to word 1.
    let round: &[&[u32]] = &[
        SET_COUNT,
        &[0x7e06_0281],              // v_mov_b32 v3, 1
        &[0xdd08_8000, 0x0000_0300], // global_atomic_add v0, v3, s[0:1]
        BARRIER,
        &[0xdc50_8000, 0x0300_0000], // global_load_dword v3, v0, s[0:1]
        &[0xdd08_8004, 0x0000_0300], // global_atomic_add v0, v3, s[0:1] offset:4
        BARRIER,
    ];
    let mut bench = Bench::new(&round.repeat(2));
    bench.1 = init.1;
    let mut dispatch = Dispatch::new(bench.launch(3, 1));
    assert!((0..10).any(|_| bench.run(&mut dispatch) == Ok(Pause::Finished)));
    assert_eq!(bench.word(1), 3 * 3 + 3 * 6);
}

#[test]
fn a_store_past_the_allocation_faults() {
    let bench = Bench::new(&[
        &[0xdc60_8ffa, 0x0000_0000], // global_store_byte v0, v0, s[0:1] offset:4090
    ]);
    assert_eq!(bench.dispatch(64, 64), Err(Stop::Fault(Fault(DATA + 4096))));
}

#[test]
fn an_unknown_instruction_is_named() {
    let bench = Bench::new(&[
        &[0xbf80_0000],              // s_nop 0
        &[0xd38f_4000, 0x1802_0501], // v_pk_add_f16 v0, v1, v2
    ]);
    let Err(Stop::Unknown(instruction)) = bench.dispatch(1, 1) else {
        panic!("it did not stop")
    };
    assert!(
        instruction
            .to_string()
            .contains("pc 0x1104 (entry+4): VOP3P opcode 15")
    );
}
