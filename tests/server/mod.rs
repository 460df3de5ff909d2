//! The server's API, its access rules, and its life.

mod access;
mod api;
mod bad_rows;
mod campaigns;
mod database_faults;
mod leases;
mod lifecycle;
mod log_commits;
mod overload;
mod schedules;
