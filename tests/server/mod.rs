//! The server's API, its access rules, and its life.

mod access;
mod api;
mod campaigns;
mod leases;
mod lifecycle;
mod overload;
mod schedules;
