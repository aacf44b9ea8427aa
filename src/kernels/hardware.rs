//! How each GPU hands out registers and shared memory, and so how many threads it runs at once.
//! A processor that is not listed counts as the usual one of its generation.

const KIB: u64 = 1024;
const LARGEST_WORK_GROUP: u64 = 1024;

/// One SIMD unit, as LLVM's AMDGPU back end models it.
pub struct AmdGpu {
    generation: u32,
    wave_size: u64,
    register_step: u64,
    registers: u64,
    most_waves: u64,
    /// What four SIMD units share.
    shared_bytes: u64,
}

impl AmdGpu {
    pub fn new(processor: &str, wave_size: u64) -> AmdGpu {
        let model = processor.trim_start_matches("gfx");
        // `gfx90a` and `gfx9-4-generic` are both of generation 9.
        let generation = match model.split_once('-') {
            Some((generation, _)) => generation,
            None => model.get(..model.len().saturating_sub(2)).unwrap_or_default(),
        };
        let generation = generation.parse().unwrap_or(9);
        let (register_step, registers, most_waves, shared_kib) = match (generation, model) {
            (_, "950") => (8, 512, 8, 160),
            (_, "90a" | "940" | "941" | "942" | "9-4-generic") => (8, 512, 8, 64),
            (..=9, _) => (4, 256, 10, 64),
            (_, "1010" | "1011" | "1012" | "1013" | "10-1-generic") => (8, 1024, 20, 128),
            (_, "1100" | "1101" | "1151" | "1200" | "1201") => (24, 1536, 16, 128),
            (_, "1250" | "1251") => (16, 1024, 16, 320),
            _ => (16, 1024, 16, 128),
        };
        // From generation 10 on, the figures above are for waves of 32 threads.
        let wave_size = if wave_size == 32 { 32 } else { 64 };
        let width = if generation >= 10 { wave_size / 32 } else { 1 };
        AmdGpu {
            generation,
            wave_size,
            register_step: register_step / width,
            registers: registers / width,
            most_waves,
            shared_bytes: shared_kib * KIB,
        }
    }

    pub fn allocated(&self, registers: u64) -> u64 {
        registers.max(1).next_multiple_of(self.register_step)
    }

    pub fn waves(&self, registers: u64, shared_bytes: u64, group_size: u64) -> u64 {
        let group_size = if group_size == 0 { LARGEST_WORK_GROUP } else { group_size };
        let groups = self.shared_bytes / shared_bytes.max(1);
        let by_memory = (groups * group_size.div_ceil(self.wave_size)).div_ceil(4);
        self.most_waves.min(self.registers / self.allocated(registers)).min(by_memory)
    }

    pub fn waves_by_scalar_registers(&self, count: u64) -> u64 {
        // Each limit that is passed costs one of ten waves.
        let limits: &[u64] = match self.generation {
            10.. => return self.most_waves,
            8.. => &[80, 88, 100],
            _ => &[48, 56, 64, 72, 80],
        };
        self.most_waves.min(10 - limits.iter().filter(|limit| count > **limit).count() as u64)
    }
}

/// One multiprocessor.
pub struct NvidiaGpu {
    most_warps: u64,
    shared_bytes: u64,
    /// What the system takes of shared memory for each block, beyond what the cubin declares.
    reserved_bytes: u64,
}

impl NvidiaGpu {
    const WARP: u64 = 32;
    const REGISTER_STEP: u64 = 8;
    /// Each of the four schedulers has this many registers for its own warps.
    const SCHEDULERS_REGISTERS: u64 = 16 * KIB;

    pub fn new(processor: &str) -> NvidiaGpu {
        let version = processor.trim_matches(|c: char| !c.is_ascii_digit()).parse().unwrap_or(0);
        let (most_warps, shared_kib) = match version {
            ..50 => (64, 48),
            52 | 61 | 70 | 72 => (64, 96),
            50..75 => (64, 64),
            75 => (32, 64),
            80 => (64, 164),
            87 => (48, 164),
            101 | 110 => (48, 228),
            90..120 => (64, 228),
            _ => (48, 100),
        };
        let reserved_bytes = if (80..90).contains(&version) { KIB } else { 0 };
        NvidiaGpu { most_warps, shared_bytes: shared_kib * KIB, reserved_bytes }
    }

    pub fn allocated(&self, registers: u64) -> u64 {
        registers.max(1).next_multiple_of(Self::REGISTER_STEP)
    }

    pub fn warps(&self, registers: u64, shared_bytes: u64, block_size: Option<u64>) -> u64 {
        let by_registers =
            4 * (Self::SCHEDULERS_REGISTERS / (self.allocated(registers) * Self::WARP));
        let blocks = self.shared_bytes / (shared_bytes + self.reserved_bytes).max(1);
        let by_memory = blocks * block_size.unwrap_or(LARGEST_WORK_GROUP).div_ceil(Self::WARP);
        self.most_warps.min(by_registers).min(by_memory)
    }
}
