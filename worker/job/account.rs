//! Collects what an agent says of its own change: the commit's subject, and pictures. No fault in them fails a job.

use std::{io::Read, path::Path};

use drover::{
    artefact::{self, Description, PICTURES, SUBJECT_MARK},
    limits, references, text,
    v1::{Artefact, Commit},
};

use super::{Job, artefacts};
use crate::worker::{data, failure::Failure, git::CommitFiles};

/// The folders in which GitHub and Gitea look for a pull request's template.
const TEMPLATE_FOLDERS: [&str; 4] = [".gitea/", ".github/", "", "docs/"];

impl Job<'_> {
    pub(super) fn is_implement(&self) -> bool {
        self.lease.outputs.iter().any(|name| name == artefact::DESCRIPTION)
    }

    /// Returns the commit's message with the agent's subject, if the agent has written one that can serve.
    pub(super) fn agents_message(&self, request: &Commit) -> Option<String> {
        let name = [artefact::COMMIT_SUBJECT.to_owned()];
        let written = artefacts::collect(&self.task.root, &name, &self.secrets.masker()).ok()?.pop()?;
        let subject = text::decode(&written.content).ok().and_then(|text| Description::parse(&text).title);
        let Some(subject) = subject else {
            self.log.warn("the agent's subject for the commit is empty, is too long or would skip CI, and is not used");
            return None;
        };
        let subject = if request.is_for_forge { references::defuse(&subject) } else { subject };
        request.message_pattern.contains(SUBJECT_MARK).then(|| request.message_pattern.replace(SUBJECT_MARK, &subject))
    }

    pub(super) fn pictures(&self) -> Vec<Artefact> {
        let folder = Path::new("plan").join(PICTURES);
        let mut paths = Vec::from_iter(data::entries(&self.task.root.join(&folder)));
        paths.sort();
        let read = |name: &str| {
            let (file, mut content) = (data::open_within(&self.task.root, &folder.join(name)).ok()?, Vec::new());
            file.take(limits::ARTEFACT as u64 + 1).read_to_end(&mut content).ok()?;
            let fits = text::is_name(name) && content.len() <= limits::ARTEFACT;
            artefact::picture_extension(&content).filter(|_| fits).map(|_| self.secrets.masker().bytes(&content))
        };
        let (mut pictures, mut left_out) = (Vec::new(), Vec::new());
        for name in paths.iter().filter_map(|path| Some(path.file_name()?.to_string_lossy())) {
            match Some(&*name).filter(|_| pictures.len() < limits::PICTURES).and_then(read) {
                Some(content) => pictures.push(Artefact { name: format!("{PICTURES}{name}"), content }),
                None => left_out.push(name),
            }
        }
        if !left_out.is_empty() {
            self.log.warn(&format!(
                "left out of the pictures: {}; drover takes {} PNG, JPEG, GIF or WebP files with plain names, of {} each",
                super::short_list(left_out),
                limits::PICTURES,
                limits::display(limits::ARTEFACT)
            ));
        }
        pictures
    }

    /// Returns a notice for the prompt, if the base has a template for pull requests.
    pub(super) async fn template_notice(&self, base: &CommitFiles<'_, Self>) -> Result<String, Failure> {
        let find =
            |folder| base.paths().find(|it| it.eq_ignore_ascii_case(&format!("{folder}pull_request_template.md")));
        let Some(path) = TEMPLATE_FOLDERS.into_iter().find_map(find) else { return Ok(String::new()) };
        let template = self.unless_interrupted(base.text(path)).await?.unwrap_or_default();
        Ok(format!(
            "\n\n## The pull request's template\n\nBelow the title, fill in the repository's {path}. Keep its headings, \
             drop its comments, and tick only what is true:\n\n{}\n",
            text::cut(template.trim(), 2 * limits::MESSAGE)
        ))
    }
}
