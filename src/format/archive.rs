//! Writes archives, without a symbol index.

use anyhow::Result;
use std::collections::BTreeSet;

/// Each member is a name and contents. Names may repeat, as CMake's do for `a/x.cpp` and `b/x.cpp`.
pub fn write(members: &[(Vec<u8>, Vec<u8>)]) -> Result<Vec<u8>> {
    if members.is_empty() {
        return Ok(object::archive::MAGIC.into());
    }
    // Given a long name twice, the builder would get its table's size wrong.
    let names = BTreeSet::from_iter(members.iter().map(|(name, _)| name.clone()));
    let mut archive = ar::GnuBuilder::new(Vec::new(), Vec::from_iter(names));
    for (name, bytes) in members {
        archive.append(&ar::Header::new(name.clone(), bytes.len() as u64), bytes.as_slice())?;
    }
    Ok(archive.into_inner()?)
}
