//! A kernel's registers, and how many waves of it fit on a SIMD.

use super::Launch;

/// The registers that each wave is allocated, which may be more than it uses.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize))]
pub struct Registers {
    pub vector: u32,
    pub accumulator: u32,
    pub scalar: u32,
    /// Work-items in a wave: 32 or 64, or 0 in an imported trace.
    pub wave_size: u32,
}

/// How many waves a SIMD can hold at once.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize))]
pub struct Occupancy {
    pub waves: u32,
    /// Of any kernel.
    pub max_waves: u32,
    /// Nothing if all of those fit.
    pub limited_by: Option<Limit>,
}

/// What runs out first.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(
    feature = "serde",
    derive(serde::Serialize),
    serde(rename_all = "kebab-case")
)]
pub enum Limit {
    VectorRegisters,
    ScalarRegisters,
    Lds,
}

impl Limit {
    pub fn describe(self) -> &'static str {
        match self {
            Self::VectorRegisters => "VGPRs",
            Self::ScalarRegisters => "SGPRs",
            Self::Lds => "LDS",
        }
    }
}

/// What a SIMD has. Vector registers are those of waves of 64; waves of 32 have twice as many.
struct Simd {
    waves: u32,
    vector: u32,
    /// They are handed out in multiples of this.
    granule: u32,
    /// Nothing if each wave has its own.
    scalar: Option<u32>,
    /// That of the four SIMDs that share it.
    lds_kib: u32,
}

impl Simd {
    fn of(model: &str) -> Option<Self> {
        let (waves, vector, granule, lds_kib) = match model {
            "900" | "902" | "904" | "906" | "908" | "909" | "90c" => (10, 256, 4, 64),
            "90a" | "940" | "941" | "942" => (8, 512, 8, 64),
            "950" => (8, 512, 8, 160),
            "1010" | "1011" | "1012" | "1013" => (20, 512, 4, 128),
            "1100" | "1101" | "1151" | "1200" | "1201" => (16, 768, 12, 128),
            "1102" | "1103" | "1150" | "1152" | "1153" => (16, 512, 8, 128),
            "1250" => (16, 512, 8, 320),
            _ if model.starts_with("103") => (16, 512, 8, 128),
            _ => return None,
        };
        Some(Self {
            waves,
            vector,
            granule,
            scalar: model.starts_with('9').then_some(800),
            lds_kib,
        })
    }
}

fn model(architecture: &str) -> &str {
    let name = architecture.split(':').next().unwrap_or_default();
    name.trim_start_matches("gfx")
}

/// Whether vector and accumulator registers come from one file.
fn is_unified(model: &str) -> bool {
    model == "90a" || model.starts_with("94") || model.starts_with("95")
}

impl Registers {
    /// Decodes a kernel descriptor's words for an architecture such as `gfx90a`.
    pub fn from_descriptor(architecture: &str, rsrc1: u64, rsrc3: u64, properties: u64) -> Self {
        let (model, wave32) = (model(architecture), properties >> 10 & 1 == 1);
        let unit = match wave32 {
            true if model.starts_with("125") => 16,
            false if !is_unified(model) => 4,
            _ => 8,
        };
        let total = ((rsrc1 & 0x3F) as u32 + 1) * unit;
        let (vector, accumulator) = if is_unified(model) {
            let vector = total.min(((rsrc3 & 0x3F) as u32 + 1) * 4);
            (vector, total - vector)
        } else {
            (total, if model == "908" { total } else { 0 })
        };
        let scalar = if model.starts_with('1') {
            128
        } else {
            ((rsrc1 >> 6 & 0xF) as u32 / 2 + 1) * 16
        };
        Self {
            vector,
            accumulator,
            scalar,
            wave_size: if wave32 { 32 } else { 64 },
        }
    }

    /// What these registers and a launch's LDS allow, on an architecture that we know.
    pub fn occupancy(self, architecture: &str, launch: &Launch) -> Option<Occupancy> {
        let model = model(architecture);
        let (simd, scale) = (Simd::of(model)?, 64u32.checked_div(self.wave_size)?);
        let vector = self.vector
            + if is_unified(model) {
                self.accumulator
            } else {
                0
            };
        let allocated = vector.checked_next_multiple_of(simd.granule * scale)?;
        let items = launch.workgroup.into_iter().fold(1, u32::saturating_mul);
        let groups = (simd.lds_kib * 1024).checked_div(launch.group_bytes);
        let limits = [
            (
                (simd.vector * scale).checked_div(allocated),
                Limit::VectorRegisters,
            ),
            (
                simd.scalar.and_then(|all| all.checked_div(self.scalar)),
                Limit::ScalarRegisters,
            ),
            (
                groups.map(|it| {
                    it.saturating_mul(items.div_ceil(self.wave_size))
                        .div_ceil(4)
                }),
                Limit::Lds,
            ),
        ];
        let limits = limits
            .into_iter()
            .filter_map(|(waves, by)| Some((waves?, by)));
        let lowest = limits.filter(|it| it.0 < simd.waves).min_by_key(|it| it.0);
        Some(Occupancy {
            waves: lowest.map_or(simd.waves, |it| it.0),
            max_waves: simd.waves,
            limited_by: lowest.map(|it| it.1),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const WAVE32: u64 = 1 << 10;

    fn occupancy(
        architecture: &str,
        [rsrc1, rsrc3, properties]: [u64; 3],
        lds: u32,
    ) -> (u32, Option<Limit>) {
        let launch = Launch {
            kernel: 1,
            dimensions: 1,
            grid: [1024, 1, 1],
            workgroup: [256, 1, 1],
            private_bytes: 0,
            group_bytes: lds,
        };
        let registers = Registers::from_descriptor(architecture, rsrc1, rsrc3, properties);
        let found = registers.occupancy(architecture, &launch).unwrap();
        (found.waves, found.limited_by)
    }

    #[test]
    fn gfx1250_counts_wave32_registers_in_sixteens() {
        let vector = |name| Registers::from_descriptor(name, 5, 0, WAVE32).vector;
        assert_eq!([vector("gfx1201"), vector("gfx1250")], [48, 96]);
    }

    #[test]
    fn the_scarcest_resource_sets_the_occupancy() {
        use Limit::*;
        assert_eq!(occupancy("gfx906", [5, 0, 0], 0), (10, None));
        assert_eq!(
            occupancy("gfx906", [20, 0, 0], 0),
            (3, Some(VectorRegisters))
        );
        assert_eq!(
            occupancy("gfx906", [5 | 12 << 6, 0, 0], 0),
            (7, Some(ScalarRegisters))
        );
        assert_eq!(occupancy("gfx906", [5, 0, 0], 32 << 10), (2, Some(Lds)));
        assert_eq!(occupancy("gfx950", [5, 0, 0], 32 << 10), (5, Some(Lds)));
        assert_eq!(
            occupancy("gfx942:xnack-", [31, 31, 0], 0),
            (2, Some(VectorRegisters))
        );
        assert_eq!(
            occupancy("gfx1100", [12, 0, WAVE32], 0),
            (12, Some(VectorRegisters))
        );
        assert_eq!(
            occupancy("gfx1250", [7, 0, WAVE32], 0),
            (8, Some(VectorRegisters))
        );
    }
}
