//! The `device_link` stage: objects to an image, by lld, nvlink, the system's linker or clang.

use super::cpu::CpuLink;
use super::lto::Objects;
use super::{Image, ImageLink, Selection};
use crate::device::diagnostics::Diagnostics;
use crate::exec::joined;
use crate::format::FileType;
use crate::format::target::Family;
use crate::input::extract::Module;
use crate::output::OutputFile;
use crate::toolchain::Tool;
use anyhow::{Result, ensure};
use bstr::BString;
use std::ffi::OsString;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::SystemTime;

const IMAGE: &str = "img";

impl ImageLink<'_> {
    /// Every tool that may take part in making the image, but for libLLVM and a CPU image's linker.
    pub(super) fn linking_tools(&self) -> Result<Vec<Arc<Tool>>> {
        let session = self.session;
        let may_use_driver = !self.links_directly()
            || self.group.family == Family::Amdgpu && !session.toolchain.profile.lto_in_wrapper;
        let mut tools = Vec::from_iter(may_use_driver.then(|| session.clang()));
        match self.group.family {
            _ if self.request.device.embed_bitcode && self.needs_their_lto.is_none() => {
                tools.clear()
            }
            Family::Amdgpu => tools.push(session.llvm_tool("ld.lld")),
            Family::Nvptx => {
                tools.extend(["ptxas", "nvlink"].map(|name| self.cuda_tool(name)));
                tools.extend(
                    (may_use_driver && !session.toolchain.profile.is_llvm_14)
                        .then(|| session.llvm_tool("clang-nvlink-wrapper")),
                );
            }
            Family::Cpu => {}
        }
        tools.into_iter().collect()
    }

    /// Writes modules out. Their names say where they came from only in what the user is to read.
    fn write_modules<'m>(
        &self,
        modules: impl Iterator<Item = &'m Module>,
        extension: &str,
    ) -> Result<Vec<(PathBuf, String)>> {
        let write = |(number, module): (usize, &Module)| {
            let path = self.session.scratch.write(
                &self.file(&format!("input-{number}.{extension}")),
                &module.bytes(self.session, &self.session.jobs.acquire(0))?,
            )?;
            Ok((path, module.origin()))
        };
        modules.enumerate().map(write).collect()
    }

    /// Links the result of LTO with the modules that needed none.
    pub(super) fn link_objects(
        &self,
        selection: &Selection,
        objects: Objects,
        cpu: Option<&CpuLink>,
        image: &mut Image,
    ) -> Result<()> {
        let Objects { mut files, diagnostics } = objects;
        if self.request.device.embed_bitcode {
            ensure!(
                selection.bitcode().count() == selection.modules.len(),
                "only bitcode can be embedded; compile with -foffload-lto"
            );
            (image.bytes, image.diagnostics) =
                (files.swap_remove(0).into(), diagnostics.into_text());
            return Ok(());
        }
        let is_nvlink = self.group.family == Family::Nvptx && self.links_directly();
        let extension = if is_nvlink { "cubin" } else { "o" };
        let write = |(number, bytes): (usize, Vec<u8>)| {
            self.session.scratch.write(&self.file(&format!("unit-{number}.{extension}")), &bytes)
        };
        let mut paths: Vec<_> = files.into_iter().enumerate().map(write).collect::<Result<_>>()?;
        let native = selection
            .modules
            .iter()
            .map(|(module, _)| *module)
            .filter(|module| !module.scanned().is_bitcode);
        let native = self.write_modules(native, extension)?;
        paths.extend(native.iter().map(|(path, _)| path.clone()));
        self.run_linker(selection, &native, diagnostics, image, || match (cpu, self.group.family) {
            (Some(cpu), _) => self.run_cpu_linker(cpu, &paths),
            _ if is_nvlink => self.run_nvlink(&paths),
            (_, Family::Amdgpu) if self.links_directly() => self.run_lld(&paths),
            _ => self.run_driver(&paths, false),
        })
    }

    /// Runs stock's own command on the modules as they are.
    pub(super) fn leave_lto_to_driver(
        &self,
        selection: &Selection,
        image: &mut Image,
    ) -> Result<()> {
        // The device linker finds its own libraries again.
        let is_ours =
            |module: &&Module| !self.linker_inputs.iter().any(|input| std::ptr::eq(input, *module));
        let inputs = self.write_modules(
            selection.modules.iter().map(|(module, _)| *module).filter(is_ours),
            "o",
        )?;
        let paths: Vec<_> = inputs.iter().map(|(path, _)| path.clone()).collect();
        image.units = 1;
        self.run_linker(selection, &inputs, Diagnostics::default(), image, || {
            self.run_driver(&paths, true)
        })
    }

    fn run_linker(
        &self,
        selection: &Selection,
        origins: &[(PathBuf, String)],
        mut diagnostics: Diagnostics,
        image: &mut Image,
        run: impl FnOnce() -> Result<BString>,
    ) -> Result<()> {
        let session = self.session;
        let _span = session.recorder.span("device_link", &self.name());
        let began = SystemTime::now();
        let printed = run().map_err(|error| {
            let rename = |text: String, (path, origin): &(PathBuf, String)| {
                let name = path.file_name().unwrap_or_default().to_string_lossy();
                text.replace(&format!("<offlink>/{name}"), origin).replace(&*name, origin)
            };
            anyhow::anyhow!(origins.iter().fold(format!("{error:#}"), rename))
        })?;
        diagnostics.add(&printed, &[]);
        image.diagnostics = diagnostics.into_text();
        image.bytes = session.scratch.read(&self.file(IMAGE))?;
        if self.options.has_side_files {
            image.side_files = self.side_files(began)?;
        }
        if FileType::of(&image.bytes) == FileType::Bitcode {
            Ok(())
        } else {
            selection.check_registered(&image.bytes)
        }
    }

    fn run_lld(&self, objects: &[PathBuf]) -> Result<BString> {
        let mut args: Vec<OsString> =
            ["--no-undefined", "-shared", "--no-demangle", "--threads=1", "-o"]
                .map(Into::into)
                .into();
        args.push(self.session.scratch.path(&self.file(IMAGE)).into());
        args.extend(objects.iter().map(Into::into));
        let _slot = self.session.jobs.acquire(0);
        Ok(self
            .session
            .run_long(&*self.session.llvm_tool("ld.lld")?, &args, &self.file("lld"))?
            .all())
    }

    /// nvlink has its own kind of response file, and may record its command line in the image.
    fn run_nvlink(&self, cubins: &[PathBuf]) -> Result<BString> {
        let names =
            cubins.iter().filter_map(|path| path.file_name()).map(|name| name.as_encoded_bytes());
        let list = self.file("nvlink.txt");
        self.session.scratch.write(&list, &bstr::join("\n", names))?;
        let mut nvlink = self.cuda_tool("nvlink")?.command();
        nvlink
            .args(["-o", &self.file(IMAGE), "-arch", &self.group.target.arch])
            .args(&self.options.nvlink);
        let _slot = self.session.jobs.acquire(0);
        Ok(self
            .session
            .run(nvlink.args(["--options-file", &list]).current_dir(self.session.scratch.dir()))?
            .all())
    }

    /// Where stock has the driver put remarks and split debug information.
    fn side_file_prefix(&self) -> PathBuf {
        let target = &self.group.target;
        let mut prefix = self.request.host.output().as_os_str().to_owned();
        prefix.push(format!(".{}.{}.img.", target.machine(), target.arch));
        prefix.into()
    }

    fn side_files(&self, since: SystemTime) -> Result<Vec<OutputFile>> {
        let prefix = self.side_file_prefix();
        let stem = prefix.file_name().unwrap_or_default().as_encoded_bytes();
        let walk =
            walkdir::WalkDir::new(prefix.with_file_name(".")).sort_by_file_name().into_iter();
        let ours = walk.filter_entry(|entry| {
            entry.depth() != 1 || entry.file_name().as_encoded_bytes().starts_with(stem)
        });
        let is_new = |entry: &walkdir::DirEntry| {
            entry.path().metadata().is_ok_and(|found| {
                found.is_file() && !crate::cache::Stamp::of(&found).settled_before(since)
            })
        };
        let read = |entry: walkdir::DirEntry| {
            let mut file = OutputFile::read(entry.path())?;
            file.needs_dir = entry.depth() > 1;
            Ok(file)
        };
        ours.flatten().filter(is_new).map(read).collect()
    }

    /// The arguments with which stock runs clang, less those that matter only to LTO if there is none.
    pub fn driver_args(&self, inputs: &[PathBuf], with_lto: bool) -> Vec<OsString> {
        let (session, target, family) = (self.session, &self.group.target, self.group.family);
        let mut args: Vec<OsString> =
            vec![format!("--target={}", target.triple).into(), "-o".into()];
        args.push(session.scratch.path(&self.file(IMAGE)).into());
        args.extend((!session.toolchain.profile.is_llvm_14).then(|| "--no-default-config".into()));
        if self.options.has_side_files {
            args.extend(["-dumpdir".into(), self.side_file_prefix().into()]);
        }
        let arch_option = if family == Family::Amdgpu { "-mcpu=" } else { "-march=" };
        args.extend((!target.arch.is_empty()).then(|| joined(arch_option, &target.arch)));
        args.extend((with_lto && family != Family::Nvptx).then(|| "-flto".into()));
        args.extend(
            (with_lto && self.request.device.embed_bitcode).then(|| "-Wl,--lto-emit-llvm".into()),
        );
        args.extend((family != Family::Nvptx).then(|| "-Wl,--no-undefined,--no-demangle".into()));
        args.extend(inputs.iter().map(Into::into));
        if family == Family::Cpu {
            args.extend(["-Wl,-Bsymbolic", "-shared"].map(Into::into));
            args.extend(self.host_libraries());
        }
        // Everything else in them has been applied already, or else we would not link directly.
        if with_lto || !self.links_directly() {
            args.extend(self.options.driver.iter().filter(|arg| *arg != "-v").cloned());
        }
        args.push("-Qunused-arguments".into());
        args
    }

    fn run_driver(&self, inputs: &[PathBuf], with_lto: bool) -> Result<BString> {
        let _slot = self.session.jobs.acquire(0);
        Ok(self
            .session
            .run_long(
                &*self.session.clang()?,
                &self.driver_args(inputs, with_lto),
                &self.file("clang"),
            )?
            .all())
    }
}
