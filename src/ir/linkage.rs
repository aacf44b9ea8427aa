//! The linkage and visibility that give a definition its role in a unit.

use super::keywords::{Address, Keywords, Linkage};
use super::{Global, Member, Naming, Role};
use crate::format::symbols::Visibility;

impl Member {
    /// `global` is its definition. `is_for_linker` if a linker's LTO is to compile the unit.
    pub(super) fn keywords(&self, global: &Global, is_for_linker: bool) -> Keywords {
        let own = global.keywords;
        let address = |unnamed| if unnamed { Address::Unnamed } else { Address::Significant };
        let (linkage, visibility, address) = match self.role {
            // Until code is generated, LLVM is to take the launchers for its only callers.
            Role::Exposed { .. } if self.is_called_by_name() => {
                (Linkage::Internal, Visibility::Default, own.address)
            }
            Role::Imported { .. } if self.is_called_by_name() => {
                (Linkage::Weak, Visibility::Hidden, Address::Significant)
            }
            // A linker leaves out what is internal and unused, but makes this internal by itself.
            Role::Private { naming, .. }
                if is_for_linker
                    && (naming == Naming::Awaited || self.is_unused && !global.is_local()) =>
            {
                (Linkage::External, Visibility::Hidden, own.address)
            }
            Role::Private { unnamed_addr, .. } => (
                if own.linkage == Linkage::Private { own.linkage } else { Linkage::Internal },
                Visibility::Default,
                unnamed_addr.map_or(own.address, address),
            ),
            Role::Exposed { visibility, unnamed_addr, may_be_weak } => {
                let linkage = match own.linkage {
                    Linkage::Weak | Linkage::LinkOnce if may_be_weak => Linkage::Weak,
                    Linkage::WeakOdr | Linkage::LinkOnceOdr if may_be_weak => Linkage::WeakOdr,
                    Linkage::Common if may_be_weak => Linkage::Common,
                    _ => Linkage::External,
                };
                (linkage, visibility, address(unnamed_addr))
            }
            // The optimiser may neither take a weak variable apart nor align it anew.
            Role::LaidOut if global.is_defined => {
                (Linkage::Weak, Visibility::Hidden, Address::Significant)
            }
            Role::LaidOut => (Linkage::External, Visibility::Hidden, Address::Significant),
            Role::Imported { visibility, is_known } => {
                let linkage =
                    if is_known { Linkage::AvailableExternally } else { Linkage::External };
                (linkage, visibility, Address::Significant)
            }
        };
        let is_dso_local = own.is_dso_local && visibility == Visibility::Default;
        Keywords { linkage, is_dso_local, visibility, address }
    }
}
