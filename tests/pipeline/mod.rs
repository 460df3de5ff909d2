//! The rules, from a task's submission to its end.

mod budgets;
mod dependencies;
mod directives;
mod loops;
mod outcomes;
mod phases;
mod protection;
mod rounds;
