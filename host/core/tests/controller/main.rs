//! The controller's rules, with native guests on the simulation.

mod actions;
mod convergence;
mod grants;
mod guard;
mod opened;
mod ownership;
mod reading;
mod scripted;
mod secrets;
mod seeded;
mod tables;
mod writing;
