//! Settings: environment variables over one TOML file over defaults.

use crate::cache::{CacheSettings, RemoteSettings, place};
use crate::plan::Grain;
use crate::ui;
use anyhow::{Context, Result, anyhow, bail, ensure};
use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};
use std::time::Duration;

/// The keys of the settings file. Each is also a variable: `OFFLINK_` and the key in capitals.
const KEYS: [&str; 14] = [
    "dir",
    "max_size",
    "jobs",
    "disable",
    "split",
    "verify",
    "clang",
    "remote",
    "remote_readonly",
    "remote_timeout",
    "remote_token",
    "remote_instance_credentials",
    "slurm",
    "slurm_jobs",
];

/// The cache directory when there is nowhere to put one. It cannot be made, so links warn and go on.
const NO_DIR: &str = "/dev/null/set OFFLINK_DIR";

#[derive(Clone)]
pub struct Settings {
    pub cache: CacheSettings,
    pub jobs: Option<usize>,
    pub disable: bool,
    /// `None` if images are to be optimised whole.
    pub split: Option<Grain>,
    pub clang: Option<PathBuf>,
    /// The most Slurm jobs to run at once, if Slurm is to be used.
    pub slurm_jobs: Option<usize>,
}

/// Each setting's text, and where the user wrote it.
struct Given(BTreeMap<&'static str, (OsString, String)>);

impl Settings {
    pub fn load() -> Result<Settings> {
        let given = Given::collect()?;
        let remote = match given.text("remote", RemoteSettings::parse_url)? {
            None => None,
            Some(url) => Some(RemoteSettings {
                url,
                read_only: given.switch("remote_readonly", false)?,
                timeout: given
                    .text("remote_timeout", parse_age)?
                    .unwrap_or(Duration::from_millis(1500)),
                token: given.text("remote_token", |token| Ok(token.to_owned()))?,
                instance_credentials: given.switch("remote_instance_credentials", false)?,
            }),
        };
        if let Some((dir, source)) = given.0.get("dir") {
            let is_expanded = !dir.as_encoded_bytes().starts_with(b"$");
            ensure!(is_expanded, "{source}: the variable in '{}' is not set", dir.display());
        }
        let dir = match given.path("dir").or_else(|| xdg_dir("XDG_CACHE_HOME", ".cache")) {
            Some(dir) => std::path::absolute(dir)?,
            None => place::node_dir().map_or(NO_DIR.into(), |dir| dir.join("cache")),
        };
        let slurm_jobs = given.text("slurm_jobs", parse_count)?.unwrap_or(16);
        Ok(Settings {
            cache: CacheSettings {
                dir,
                max_size: match given.text("max_size", parse_size)? {
                    // As ccache reads it.
                    Some(0) => ui::NO_LIMIT,
                    size => size.unwrap_or(5 << 30),
                },
                composite_stages: &crate::kinds::COMPOSITE_STAGES,
                verify: given.switch("verify", false)?,
                remote,
            },
            jobs: given.text("jobs", parse_count)?,
            disable: given.switch("disable", false)?,
            split: given.text("split", parse_grain)?.unwrap_or(Some(Grain::Balanced)),
            clang: given.path("clang"),
            slurm_jobs: given.switch("slurm", false)?.then_some(slurm_jobs),
        })
    }

    /// Whether stock is to do the link. No other setting can stand in the way of that.
    pub fn is_disabled() -> bool {
        Given::leniently().switch("disable", false).unwrap_or(false)
    }

    /// The `clang` setting, whatever is wrong with the others.
    pub fn chosen_clang() -> Option<PathBuf> {
        Given::leniently().path("clang")
    }

    pub fn file() -> Option<PathBuf> {
        let default = || Some(xdg_dir("XDG_CONFIG_HOME", ".config")?.join("config.toml"));
        variable("OFFLINK_CONFIG").map(PathBuf::from).or_else(default)
    }
}

/// offlink's directory under an XDG base directory.
pub fn xdg_dir(name: &str, below_home: &str) -> Option<PathBuf> {
    let base = variable(name).map(PathBuf::from).filter(|dir| dir.is_absolute());
    let home = || std::env::home_dir().filter(|dir| dir.is_absolute());
    Some(base.or_else(|| Some(home()?.join(below_home)))?.join("offlink"))
}

fn variable(name: &str) -> Option<OsString> {
    std::env::var_os(name).filter(|value| !value.is_empty())
}

/// No shell expands `$HOME` in a settings file, or in the variables of a CI job.
fn expanded(key: &str, value: OsString) -> OsString {
    let Some(text) = value.to_str().filter(|_| key == "dir") else { return value };
    let look_up = |name: &str| variable(name)?.into_string().ok();
    shellexpand::env_with_context_no_errors(text, look_up).into_owned().into()
}

impl Given {
    fn collect() -> Result<Given> {
        let mut given = Given(BTreeMap::new());
        if let Some(file) = Settings::file()
            && (file.exists() || variable("OFFLINK_CONFIG").is_some())
        {
            given.read_file(&file).with_context(|| file.display().to_string())?;
        }
        Ok(given.with_variables())
    }

    /// The variables alone, if the file cannot be read.
    fn leniently() -> Given {
        Given::collect().unwrap_or_else(|_| Given(BTreeMap::new()).with_variables())
    }

    fn with_variables(mut self) -> Given {
        for key in KEYS {
            let name = format!("OFFLINK_{}", key.to_uppercase());
            if let Some(value) = variable(&name) {
                self.0.insert(key, (expanded(key, value), name));
            }
        }
        self
    }

    fn read_file(&mut self, file: &Path) -> Result<()> {
        let text = std::fs::read_to_string(file)?;
        // The parser's own message quotes the line, which may hold the token.
        let table: toml::Table = text.parse().map_err(|error: toml::de::Error| {
            let before = &text.as_bytes()[..error.span().map_or(0, |span| span.start)];
            let line = 1 + memchr::memchr_iter(b'\n', before).count();
            anyhow!("line {line}: {}", error.message())
        })?;
        for (name, value) in table {
            let Some(key) = KEYS.into_iter().find(|key| *key == name) else {
                bail!("unknown key '{name}'; the keys are {}", KEYS.join(", "));
            };
            let value = match value {
                toml::Value::String(text) => text,
                toml::Value::Integer(_) | toml::Value::Boolean(_) => value.to_string(),
                _ => bail!("'{key}' must be a string, a whole number, true or false"),
            };
            let is_path = key == "dir" || key == "clang" && value.contains('/');
            let value = expanded(key, value.into());
            let is_relative = !matches!(value.as_encoded_bytes(), [b'~' | b'$', ..]);
            let value = match file.parent() {
                _ if value.is_empty() => continue,
                // Links run in many directories, so a relative path starts at the file's.
                Some(dir) if is_path && is_relative => dir.join(value).into(),
                _ => value,
            };
            self.0.insert(key, (value, format!("{}: '{key}'", file.display())));
        }
        Ok(())
    }

    fn text<T>(&self, key: &str, parse: impl Fn(&str) -> Result<T>) -> Result<Option<T>> {
        let parsed = self.0.get(key).map(|(value, source)| {
            parse(value.to_string_lossy().trim()).with_context(|| source.clone())
        });
        parsed.transpose()
    }

    fn switch(&self, key: &str, default: bool) -> Result<bool> {
        Ok(self.text(key, parse_switch)?.unwrap_or(default))
    }

    fn path(&self, key: &str) -> Option<PathBuf> {
        let path = Path::new(&self.0.get(key)?.0);
        let in_home = || Some(std::env::home_dir()?.join(path.strip_prefix(OsStr::new("~")).ok()?));
        Some(in_home().unwrap_or_else(|| path.to_owned()))
    }
}

fn parse_switch(text: &str) -> Result<bool> {
    match text.to_lowercase().as_str() {
        "1" | "on" | "true" | "yes" => Ok(true),
        "0" | "off" | "false" | "no" => Ok(false),
        _ => bail!("expected on or off, not '{text}'"),
    }
}

fn parse_grain(text: &str) -> Result<Option<Grain>> {
    match parse_switch(text) {
        Ok(is_on) => Ok(is_on.then_some(Grain::Balanced)),
        Err(_) if text.eq_ignore_ascii_case("kernel") => Ok(Some(Grain::Kernel)),
        Err(_) => bail!("expected on, off or kernel, not '{text}'"),
    }
}

fn parse_count(text: &str) -> Result<usize> {
    let count = text.parse().ok().filter(|count| *count > 0);
    count.with_context(|| format!("expected a whole number above 0, not '{text}'"))
}

/// `2G`, `2gb` and `2 GiB` are all 2^31 bytes.
pub fn parse_size(text: &str) -> Result<u64> {
    let size = parse_size::Config::new().with_binary().parse_size(text.trim()).ok();
    let size = size.with_context(|| format!("expected a size such as 500M or 2G, not '{text}'"))?;
    // Someone who writes 10 means gigabytes, and would lose the whole cache.
    let has_unit = text.contains(char::is_alphabetic);
    ensure!(has_unit || size == 0 || size > 9999, "'{text}' needs a unit, such as {text}G");
    Ok(size)
}

pub fn parse_age(text: &str) -> Result<Duration> {
    // Only M, for months, differs from its small letter.
    let text = if text.ends_with('M') { text.to_owned() } else { text.to_lowercase() };
    let age = humantime::parse_duration(text.trim()).ok();
    age.with_context(|| format!("expected a time such as 10s, 12h or 30d, not '{text}'"))
}
