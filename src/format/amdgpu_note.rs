//! The AMDGPU metadata note, which tells the runtime about each kernel.
//!
//! A linker only concatenates notes, and runtimes have read just one of several, so the notes of
//! all objects are merged before the link.

use super::{Elf, elf_edit};
use anyhow::{Context, Result, ensure};
use object::LittleEndian as LE;
use object::read::elf::SectionHeader;
use rmpv::Value;

const OWNER: &[u8] = b"AMDGPU";
const NT_AMDGPU_METADATA: u32 = 32;

/// The metadata notes of an object or image, each with its section's index.
pub fn read(file: &[u8]) -> Result<Vec<(usize, Value)>> {
    let mut found = Vec::new();
    for (index, section) in Elf::parse(file)?.elf_section_table().enumerate() {
        let Some(mut notes) = section.notes(LE, file)? else { continue };
        while let Some(note) = notes.next()? {
            if note.name() == OWNER && note.n_type(LE).0 == NT_AMDGPU_METADATA {
                found.push((index.0, rmpv::decode::read_value(&mut note.desc())?));
            }
        }
    }
    Ok(found)
}

/// What the notes say of each kernel.
pub fn kernels(file: &[u8]) -> Result<Vec<Value>> {
    let notes = read(file)?.into_iter().filter_map(|(_, note)| note.try_into().ok());
    let fields = notes.flat_map(|fields: Vec<(Value, Value)>| fields);
    let lists = fields.filter(|(key, _)| key.as_str() == Some("amdhsa.kernels"));
    Ok(lists.filter_map(|(_, list)| Vec::<Value>::try_from(list).ok()).flatten().collect())
}

/// Such as `amdgcn-amd-amdhsa--gfx90a:xnack+`, or empty if the image does not say.
pub fn target_id(image: &[u8]) -> Result<String> {
    Ok(read(image)?
        .iter()
        .find_map(|(_, note)| note["amdhsa.target"].as_str())
        .unwrap_or_default()
        .to_owned())
}

/// Leaves one note, in the first object, that lists every object's printf formats and kernels, but
/// for those whose names begin with `left_out`. `rename` is given an object's number and a kernel's
/// name, and may return a new name.
pub fn merge(
    objects: &mut [Vec<u8>],
    left_out: &str,
    rename: impl Fn(usize, &[u8]) -> Option<Vec<u8>>,
) -> Result<()> {
    let mut merged: Vec<(Value, Value)> = Vec::new();
    let mut first_note = None;
    for (number, object) in objects.iter_mut().enumerate() {
        let [(section, note)]: [_; 1] =
            read(object)?.try_into().ok().context("not one metadata note")?;
        let Value::Map(fields) = note else { anyhow::bail!("a metadata note is not a map") };
        for (key, mut value) in fields {
            if let (Some("amdhsa.kernels"), Value::Array(kernels)) = (key.as_str(), &mut value) {
                kernels.retain(|kernel| {
                    !kernel[".name"].as_str().is_some_and(|name| name.starts_with(left_out))
                });
                kernels
                    .iter_mut()
                    .for_each(|kernel| rename_kernel(kernel, |name| rename(number, name)));
            }
            merge_field(&mut merged, key, value)?;
        }
        first_note.get_or_insert(section);
        elf_edit::replace_contents(object, section, &[])?;
    }
    let Some(section) = first_note else { return Ok(()) };
    merged.sort_by(|(a, _), (b, _)| a.as_str().cmp(&b.as_str()));
    let mut description = Vec::new();
    rmpv::encode::write_value(&mut description, &Value::Map(merged))?;
    let header = [OWNER.len() as u32 + 1, u32::try_from(description.len())?, NT_AMDGPU_METADATA];
    let mut note = [&header.map(u32::to_le_bytes).concat(), OWNER, &[0, 0], &description].concat();
    note.resize(note.len().next_multiple_of(4), 0);
    elf_edit::replace_contents(&mut objects[0], section, &note)
}

fn rename_kernel(kernel: &mut Value, rename: impl Fn(&[u8]) -> Option<Vec<u8>>) {
    let Value::Map(fields) = kernel else { return };
    for (_, value) in
        fields.iter_mut().filter(|(key, _)| matches!(key.as_str(), Some(".name" | ".symbol")))
    {
        if let Some(name) = value.as_slice().and_then(&rename) {
            *value = String::from_utf8_lossy(&name).as_ref().into();
        }
    }
}

fn merge_field(merged: &mut Vec<(Value, Value)>, key: Value, value: Value) -> Result<()> {
    let Some((_, known)) = merged.iter_mut().find(|(known, _)| *known == key) else {
        merged.push((key, value));
        return Ok(());
    };
    match (key.as_str(), known, value) {
        (Some("amdhsa.kernels"), Value::Array(all), Value::Array(more)) => all.extend(more),
        (Some("amdhsa.printf"), Value::Array(all), Value::Array(mut more)) => {
            more.retain(|format| !all.contains(format));
            all.extend(more);
        }
        (_, known, value) => ensure!(*known == value, "metadata notes disagree on {key}"),
    }
    Ok(())
}
