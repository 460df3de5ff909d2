//! The addresses under which GitHub keeps the files that people drop into an issue or a comment.

use url::Url;

/// The hosts of github.com's older uploads, which need no token.
const IMAGE_HOSTS: [&str; 2] = ["user-images.githubusercontent.com", "private-user-images.githubusercontent.com"];

/// `repo` is "owner/name". No other page is fetched, since the token may read more than the author may.
pub fn address(root: &Url, repo: &str, link: &str) -> Option<Url> {
    let url = Url::parse(link).ok().filter(|url| url.username().is_empty() && url.password().is_none())?;
    let folders =
        ["user-attachments".to_owned(), "storage/user".into(), format!("{repo}/files"), format!("{repo}/assets")];
    let is_in = |folder: &String| url.path().to_lowercase().starts_with(&format!("/{}/", folder.to_lowercase()));
    let is_image_host = url.scheme() == "https" && url.host_str().is_some_and(|host| IMAGE_HOSTS.contains(&host));
    let is_upload = url.origin() == root.origin() && folders.iter().any(is_in);
    (is_upload || (is_image_host && root.host_str() == Some("github.com"))).then_some(url)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_uploads_on_the_forge_have_an_address() {
        let is_upload = |link| address(&Url::parse("https://github.com/").unwrap(), "ann/shop", link).is_some();
        assert!(is_upload("https://github.com/user-attachments/assets/1"));
        assert!(is_upload("https://github.com/Ann/shop/files/1/trace.txt"));
        assert!(is_upload("https://user-images.githubusercontent.com/1/a.png"));
        assert!(!is_upload("https://github.com/user-attachments/../ann/private/raw/main/key"));
        assert!(!is_upload("https://github.com.other.test/user-attachments/assets/1"));
        assert!(!is_upload("http://github.com/user-attachments/assets/1"));
    }
}
