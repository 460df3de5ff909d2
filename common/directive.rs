//! A person's instruction to a task, however it is given.

#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    schemars::JsonSchema,
    serde::Deserialize,
    strum::Display,
    strum::EnumString,
    strum::VariantArray,
)]
#[schemars(inline)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Verb {
    Approve,
    Proceed,
    Reply,
    Retry,
    Refine,
    Replan,
    Restart,
    Pause,
    Resume,
    Cancel,
}

impl Verb {
    /// Otherwise its text is only a remark for the history.
    pub fn speaks_to_agent(self) -> bool {
        !matches!(self, Self::Pause | Self::Cancel)
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Directive {
    pub verb: Verb,
    pub text: String,
    /// For reply: stop the running agent.
    pub now: bool,
    /// For approve: what was read, or "" for whatever there is.
    pub approval_digest: String,
}

impl Directive {
    pub fn new(verb: Verb) -> Self {
        Self { verb, text: String::new(), now: false, approval_digest: String::new() }
    }
}
