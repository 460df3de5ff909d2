//! Finds this machine's system and toolchains, which every sandbox shows so that they work with no setting.

use std::{
    env, fs,
    path::{Path, PathBuf},
};

/// The rest of `/nix` holds the socket of its daemon, which would fetch from any host.
const SYSTEM: &str = "
    /usr /bin /sbin /lib /lib32 /lib64 /etc /opt /sys /nix/store /nix/var/nix/profiles /run/current-system
    /etc/resolv.conf";

/// Where toolchains are installed, relative to the user's home.
const INSTALLED: &str = "
    .rustup .nvm .volta .pyenv .rbenv .rvm .asdf .sdkman .ghcup .dotnet .local/lib .local/pipx .local/share/pipx
    .local/share/uv/python .local/share/uv/tools .local/share/mise .local/share/fnm .config/mise .tool-versions";

/// Variables that name a toolchain, or a file that a toolchain reads.
const INSTALLED_AT: &str = "
    RUSTUP_HOME NVM_DIR VOLTA_HOME PYENV_ROOT RBENV_ROOT ASDF_DIR ASDF_DATA_DIR MISE_DATA_DIR VIRTUAL_ENV CONDA_PREFIX
    GOROOT JAVA_HOME MAVEN_HOME ANDROID_HOME DOTNET_ROOT GEM_PATH NODE_PATH LD_LIBRARY_PATH LIBRARY_PATH CPATH
    PKG_CONFIG_PATH RUSTC_WRAPPER SSL_CERT_FILE SSL_CERT_DIR NIX_SSL_CERT_FILE CURL_CA_BUNDLE REQUESTS_CA_BUNDLE
    NODE_EXTRA_CA_CERTS GIT_SSL_CAINFO CARGO_HTTP_CAINFO PIP_CERT PIP_CONFIG_FILE";

/// The paths that `names` lists, with white space between them, relative to `home`.
pub fn in_home(names: &'static str, home: &Path) -> impl Iterator<Item = PathBuf> {
    names.split_whitespace().map(|name| home.join(name))
}

/// The absolute paths in an environment variable that is written like PATH.
pub fn paths_in(variable: &str) -> Vec<PathBuf> {
    let paths = env::var_os(variable).unwrap_or_default();
    env::split_paths(&paths).filter(|path| path.is_absolute()).collect()
}

/// The files and folders that a sandbox shows to every program.
pub fn shown(home: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    SYSTEM.split_whitespace().map(PathBuf::from).chain(toolchains(home))
}

/// What the programs on the PATH need, other than the system's.
fn toolchains(home: &Path) -> Vec<PathBuf> {
    let mut paths: Vec<PathBuf> = in_home(INSTALLED, home).collect();
    paths.extend(INSTALLED_AT.split_whitespace().flat_map(paths_in));
    for folder in paths_in("PATH") {
        paths.extend(installation(&folder, home));
        // The parent of `shims` is a version manager such as pyenv, wherever that is installed.
        paths.extend(folder.parent().filter(|_| folder.ends_with("shims")).map(Path::to_owned));
        // The system's own folders are skipped: they hold a thousand symlinks, which point only to each other.
        if !["/usr/bin", "/usr/sbin", "/bin", "/sbin"].iter().any(|system| folder == Path::new(system)) {
            let entries = fs::read_dir(&folder).into_iter().flatten().flatten();
            let links = entries.filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_symlink()));
            paths.extend(links.flat_map(|link| program(link.path(), home)));
        }
        paths.push(folder);
    }
    paths.retain(|path| !home.starts_with(path));
    paths.sort();
    paths.dedup();
    paths
}

/// A program, and the installation that it is part of.
pub fn program(path: PathBuf, home: &Path) -> Vec<PathBuf> {
    let Some(real) = path.canonicalize().ok().filter(|real| real.is_file()) else { return Vec::new() };
    let packages = real.ancestors().filter(|folder| folder.ends_with("node_modules")).last().map(Path::to_owned);
    packages.or_else(|| installation(real.parent()?, home)).into_iter().chain([path]).collect()
}

/// Returns the folder above `bin`, if that is an installation prefix, and not a home or somebody's checkout.
fn installation(bin: &Path, home: &Path) -> Option<PathBuf> {
    let above = bin.parent().filter(|_| bin.ends_with("bin"))?;
    let holds = |name: &str| above.join(name).exists();
    (!home.join(".local").starts_with(above) && holds("lib") && !holds(".git")).then(|| above.to_owned())
}
