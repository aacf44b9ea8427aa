//! What the link of an lld command would come to, for `offlink doctor`.

use super::Command;
use super::image_link::ImageLink;
use crate::format::target::Family;
use crate::report::ImageReport;
use crate::session::Session;
use crate::stage::{Basis, Staged};
use anyhow::Result;

/// What [`super::link_command`] would do, without doing it.
pub fn foresee_command(session: &Session, command: Command) -> Result<Staged<ImageReport>> {
    let target = command.amd_target();
    ImageLink::new(session, &target, Family::Amdgpu, Vec::new(), command)?.foresee(Basis::default())
}
