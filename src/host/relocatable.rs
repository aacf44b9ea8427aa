//! After `-r`, an object registers its own images and entries, and no later link may see them.

use crate::format::container;
use crate::format::entries;
use crate::format::image_object::RECORD_PREFIX;
use crate::format::target::OffloadKind;
use crate::session::Session;
use anyhow::{Context, Result};
use std::path::Path;

pub fn make_private(session: &Session, output: &Path) -> Result<()> {
    let hash = std::fs::File::open(output)
        .and_then(|file| Ok(blake3::Hasher::new().update_reader(file)?.finalize()))
        .with_context(|| format!("cannot read {}", output.display()))?;
    let suffix = &hash.to_hex()[..16];
    let mut objcopy = session.llvm_tool("llvm-objcopy")?.command();
    objcopy.args(["--remove-section", container::SECTION]);
    let models = [OffloadKind::OpenMp, OffloadKind::Cuda, OffloadKind::Hip];
    objcopy.args(models.map(|kind| format!("--localize-symbol={RECORD_PREFIX}{}", kind.name())));
    for section in entries::SECTIONS {
        objcopy.arg(format!("--rename-section={section}={section}_{suffix}"));
        objcopy.args(
            ["start", "stop"]
                .map(|end| format!("--redefine-sym=__{end}_{section}=__{end}_{section}_{suffix}")),
        );
    }
    session.run(objcopy.arg(std::path::absolute(output)?)).map(drop)
}
