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
    /// Its text is the number of the race's candidate that the task is to go on with.
    Pick,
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
    /// Whether the directive's text goes to the agent. Otherwise the text is only a note in the task's history.
    pub fn sends_text_to_agent(self) -> bool {
        !matches!(self, Self::Pause | Self::Cancel | Self::Pick)
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Directive {
    pub verb: Verb,
    pub text: String,
    /// For reply: stop the running agent.
    pub now: bool,
    /// For approve: the digest of what the person read, or "" to approve whatever is current.
    pub approval_digest: String,
    /// The task's decision digest as the person saw it, or "" to apply the directive to whatever is current.
    pub decision_digest: String,
}

impl Directive {
    pub fn new(verb: Verb) -> Self {
        Self { verb, text: String::new(), now: false, approval_digest: String::new(), decision_digest: String::new() }
    }
}
