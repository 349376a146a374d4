//! Decisions, whatever the plugin: the webhooks, how verdicts combine, and the commands that ask.

mod access_queries;
mod api_server;
mod bootstrap;
mod callers;
mod combining;
mod connections;
mod decision_log;
mod fixture;
mod lifecycle;
mod modes;
mod registration;
mod replicas;
mod reviews;
mod rollback;
mod scope;
mod secrecy;
mod shadow;
mod stored_policies;
mod tenants;
mod tls;
mod views;
mod wire;

use reeve_harness::judge;
