//! The rules, from a task's submission to its end.

mod account;
mod budgets;
mod by_hand;
mod dependencies;
mod directives;
mod loops;
mod outcomes;
mod phases;
mod projects;
mod protection;
mod races;
mod rounds;
