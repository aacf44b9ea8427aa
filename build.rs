//! Names this build by its sources and the versions of its dependencies. The name is part of every
//! cache key, so a changed offlink never trusts old results, while two machines that built the same
//! sources share theirs.

fn main() -> std::io::Result<()> {
    let mut hasher = blake3::Hasher::new();
    for root in ["src", "schema", "Cargo.lock"] {
        println!("cargo::rerun-if-changed={root}");
        for entry in walkdir::WalkDir::new(root).sort_by_file_name() {
            let entry = entry?;
            if entry.path().is_file() {
                hasher.update(entry.path().as_os_str().as_encoded_bytes());
                hasher.update(blake3::hash(&std::fs::read(entry.path())?).as_bytes());
            }
        }
    }
    println!("cargo::rustc-env=OFFLINK_BUILD={}", hasher.finalize());
    Ok(())
}
