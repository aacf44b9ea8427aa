//! How `clang-linker-wrapper` and LTO differ between LLVM versions.

use crate::format::entries::Layout;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Profile {
    /// Whether offlink can stand in for this version's wrapper.
    pub is_handled: bool,
    /// The layout of its offload entries. A snapshot may have its neighbour's, so this counts only
    /// where no object shows the layout.
    pub usual_entries: Layout,
    /// Whether stock links every archive member, rather than those that define something wanted.
    pub takes_all_members: bool,
    /// Whether stock mixes CPU code for one `-march` with code for none in particular.
    pub mixes_cpus: bool,
    /// Whether stock's wrapper runs LTO itself. Later ones leave it to the device linker.
    pub lto_in_wrapper: bool,
    /// LLVM 14: typed pointers and the old OpenMP runtime rule out splitting, and its driver lacks
    /// options.
    pub is_llvm_14: bool,
    /// Whether its AMD back end overlooks some of the work-group memory behind a call through a pointer.
    pub overlooks_memory: bool,
    /// The empty host entry of a HIP bundle.
    pub bundle_host: &'static str,
}

impl Profile {
    pub fn of(major: u32) -> Profile {
        Profile {
            is_handled: matches!(major, 14 | 19..=23),
            usual_entries: match major {
                ..=19 => Layout::Short,
                20 => Layout::Long,
                _ => Layout::Unified,
            },
            takes_all_members: !matches!(major, 15..=21),
            mixes_cpus: major >= 21,
            lto_in_wrapper: major <= 19,
            overlooks_memory: major <= 19,
            is_llvm_14: major == 14,
            bundle_host: match major {
                ..=19 => "host-x86_64-unknown-linux--",
                _ => "host-x86_64-unknown-linux-gnu-",
            },
        }
    }
}
