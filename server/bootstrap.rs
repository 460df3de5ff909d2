//! Creates the first tokens. Anyone who can start a server on the database already has an admin's power.

use std::{
    fs::{self, DirBuilder},
    io::{self, Write},
    os::unix::fs::DirBuilderExt,
    path::Path,
};

use anyhow::Context;
use drover::{
    convert,
    v1::{Role, Token},
};
use tempfile::NamedTempFile;

use crate::server::store::{Store, new_secret};

/// Makes sure that `data` holds `admin.token` and `worker.token`, and that the database knows them.
///
/// Each file is written before its row, so that the next start can finish the work after a crash in between.
pub async fn ensure_tokens(store: &Store, data: &Path) -> anyhow::Result<()> {
    for role in [Role::Admin, Role::Worker] {
        let word = convert::word(role.as_str_name());
        let path = data.join(format!("{word}.token"));
        let secret = read_or_create(data, &path)
            .with_context(|| format!("cannot keep {} (give --data a folder that you may write)", path.display()))?;
        // Each replica has its own folder, and so its own tokens.
        for name in [word.clone()].into_iter().chain((2..).map(|number| format!("{word}-{number}"))) {
            let token = Token { name, role: role.into(), secret: secret.clone(), ..Token::default() };
            if store.knows_token(&secret).await? || store.create_token(&token).await?.is_some() {
                break;
            }
        }
    }
    Ok(())
}

fn read_or_create(data: &Path, path: &Path) -> io::Result<String> {
    if !path.exists() {
        DirBuilder::new().recursive(true).mode(0o700).create(data)?;
        let mut file = NamedTempFile::new_in(data)?;
        writeln!(file, "{}", new_secret())?;
        file.as_file().sync_all()?;
        match file.persist_noclobber(path) {
            Err(lost) if lost.error.kind() != io::ErrorKind::AlreadyExists => return Err(lost.error),
            _ => {}
        }
    }
    match fs::read_to_string(path)?.trim() {
        secret if secret.len() < 16 => Err(io::Error::other("it holds no token; remove it to get a new one")),
        secret => Ok(secret.into()),
    }
}
