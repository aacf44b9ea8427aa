//! Everything that differs between LLVM versions, in one table.

use crate::format::entries::Layout;

#[derive(Debug, PartialEq, Eq)]
pub struct Profile {
    pub major: u32,
    pub entries: Layout,
    /// Whether stock links every archive member, rather than those that define something wanted.
    pub takes_all_members: bool,
    /// Whether stock's wrapper runs LTO itself. Later ones leave it to the device linker, whose
    /// rules on options, optimisation levels and duplicate symbols then apply.
    pub lto_in_wrapper: bool,
    /// Typed pointers and the old OpenMP runtime rule out splitting; its driver lacks options.
    pub is_original: bool,
    /// Whether `fatbinary` is given `--image3` rather than `--image`.
    pub has_image3: bool,
    /// The empty host entry of a HIP bundle.
    pub bundle_host: &'static str,
}

const OLD_HOST: &str = "host-x86_64-unknown-linux--";
const NEW_HOST: &str = "host-x86_64-unknown-linux-gnu-";

#[rustfmt::skip]
const PROFILES: [Profile; 6] = [
    Profile { major: 14, entries: Layout::Short,   takes_all_members: true,  lto_in_wrapper: true,  is_original: true,  has_image3: false, bundle_host: OLD_HOST },
    Profile { major: 19, entries: Layout::Short,   takes_all_members: false, lto_in_wrapper: true,  is_original: false, has_image3: false, bundle_host: OLD_HOST },
    Profile { major: 20, entries: Layout::Long,    takes_all_members: false, lto_in_wrapper: false, is_original: false, has_image3: false, bundle_host: NEW_HOST },
    Profile { major: 21, entries: Layout::Unified, takes_all_members: false, lto_in_wrapper: false, is_original: false, has_image3: false, bundle_host: NEW_HOST },
    Profile { major: 22, entries: Layout::Unified, takes_all_members: true,  lto_in_wrapper: false, is_original: false, has_image3: true,  bundle_host: NEW_HOST },
    Profile { major: 23, entries: Layout::Unified, takes_all_members: true,  lto_in_wrapper: false, is_original: false, has_image3: true,  bundle_host: NEW_HOST },
];

impl Profile {
    pub fn of(major: u32) -> Option<&'static Profile> {
        PROFILES.iter().find(|profile| profile.major == major)
    }
}
