//! The least of the types that the readers put their findings in. The real ones need generated code and git.

pub mod v1 {
    #[derive(Clone, Copy, Debug, Default)]
    pub struct Usage {
        pub cost_usd: Option<f64>,
        pub input_tokens: Option<i64>,
        pub output_tokens: Option<i64>,
    }

    impl Usage {
        pub fn input_tokens(&self) -> i64 {
            self.input_tokens.unwrap_or_default()
        }

        pub fn output_tokens(&self) -> i64 {
            self.output_tokens.unwrap_or_default()
        }
    }

    pub struct Prices {
        pub input: f64,
        pub cached_input: f64,
        pub output: f64,
    }

    #[derive(Clone, Copy, Debug, PartialEq)]
    pub enum Refusal {
        BudgetSpent,
    }

    pub struct UsualProgram {
        pub npm_package: &'static str,
    }

    pub trait Program {
        fn usual_program(&self) -> Option<UsualProgram>;
        fn program(&self) -> &str;
    }

    pub type Agent = dyn Program;
}

pub mod failure {
    #[derive(Clone, Debug)]
    pub struct Failure {
        pub kind: FailureKind,
        pub message: String,
    }

    #[derive(Clone, Copy, Debug, PartialEq)]
    pub enum FailureKind {
        AgentUnfit,
        Failed,
        Limited(Option<jiff::Timestamp>),
        Refused(super::v1::Refusal),
        Transient,
    }

    impl FailureKind {
        pub fn because(self, message: impl Into<String>) -> Failure {
            Failure { kind: self, message: message.into() }
        }
    }
}

pub mod process {
    #[derive(strum::Display)]
    pub enum Exit {
        Code(i32),
        NotStarted(String),
    }
}
