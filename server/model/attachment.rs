//! A file that comes with a task or with a comment on it.

#[derive(Clone, Debug)]
pub struct Attachment {
    /// A plain file name. The task changes it if it has another attachment of that name.
    pub name: String,
    /// The address that the file came from, so that it is fetched only once. Empty for a file that came with a request.
    pub source: String,
    /// The file's bytes, or why they could not be had.
    pub content: Result<Vec<u8>, String>,
}
