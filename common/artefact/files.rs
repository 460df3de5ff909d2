//! Attachments, which people give a task, and pictures, which its agent hands back. In a task's folder on a worker,
//! each is below `plan/`, which every kind of agent can reach.

use crate::{limits, text, v1::Artefact};

/// The prefixes of these artefacts' names.
pub const ATTACHMENTS: &str = "attachments/";
pub const PICTURES: &str = "pictures/";

const LONGEST_NAME: usize = 200;

/// Whether `name` is an attachment's or a picture's, and so safe to join to a folder.
pub fn is_file(name: &str) -> bool {
    [ATTACHMENTS, PICTURES].into_iter().filter_map(|prefix| name.strip_prefix(prefix)).any(is_file_name)
}

/// Whether `name` is a plain file name, and no path.
pub fn is_file_name(name: &str) -> bool {
    let is_unfit = |c: char| c.is_control() || c == '/' || c == '\\';
    (1..=LONGEST_NAME).contains(&name.len()) && ![".", ".."].contains(&name) && !name.contains(is_unfit)
}

/// Checks the attachments of a submission. The error has the remedy.
pub fn check_attachments(attachments: &[Artefact]) -> Result<(), String> {
    for Artefact { name, content } in attachments {
        if !is_file_name(name) {
            let name = text::printable(name);
            return Err(format!("'{name:.80}' cannot name an attachment; give a file's name, without its folder"));
        }
        if content.len() > limits::ATTACHMENT {
            let limit = limits::display(limits::ATTACHMENT);
            return Err(format!("the attachment {name} is over the limit of {limit}; attach the part that matters"));
        }
    }
    let bytes: usize = attachments.iter().map(|attachment| attachment.content.len()).sum();
    if attachments.len() > limits::ATTACHMENTS || bytes > limits::ATTACHMENT_BYTES {
        let (count, size) = (limits::ATTACHMENTS, limits::display(limits::ATTACHMENT_BYTES));
        return Err(format!("a task may come with {count} attachments, of {size} together; leave some out"));
    }
    Ok(())
}

/// The usual extension of the picture that `content` holds. SVG is no picture here, since it can hold scripts.
pub fn picture_extension(content: &[u8]) -> Option<&'static str> {
    match content {
        [0x89, b'P', b'N', b'G', ..] => Some("png"),
        [0xff, 0xd8, 0xff, ..] => Some("jpg"),
        [b'G', b'I', b'F', b'8', ..] => Some("gif"),
        [b'R', b'I', b'F', b'F', _, _, _, _, b'W', b'E', b'B', b'P', ..] => Some("webp"),
        _ => None,
    }
}
