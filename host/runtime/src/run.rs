//! Starts the parts in order, and stops them in order.

use std::{sync::Arc, time::Duration};

use futures::future::OptionFuture;
use reeve_console::AdminSocket;
use reeve_decision_log::DecisionLog;
use reeve_engine::{Campaign, Engine, Environment, PluginSource};
use reeve_http::Requests;
use reeve_local::{ControlPlane, Options, raise_file_limit};
use reeve_webhooks::registration::Statuses;
use tokio::{
    net::TcpListener,
    signal::unix::{Signal, SignalKind, signal},
    time::{sleep, timeout},
};
use tracing::{info, warn};

use crate::{
    cluster_state, election,
    error::Error,
    exemptions::ExemptionObjects,
    logging,
    object_api::ObjectApi,
    plugin_objects::PluginObjects,
    reports::Reports,
    settings::{Settings, SettingsError},
    sources::{ConfiguredSources, open_sources},
    traces::Traces,
    webhooks::Webhooks,
};

/// Writes are guarded and marks are on the objects, so leaving some unfinished is safe.
const STOP_TIMEOUT: Duration = Duration::from_secs(3);

struct Listeners {
    admin: TcpListener,
    webhooks: Option<Webhooks>,
    api: Option<ObjectApi>,
    log: Arc<DecisionLog>,
}

/// Serves until SIGINT or SIGTERM.
pub async fn run(settings: &Settings) -> Result<(), Error> {
    let traces = settings.otlp_endpoint.as_deref().map(Traces::start).transpose()?;
    let (level, format) = (settings.log_level.unwrap_or_default(), settings.log_format.unwrap_or_default());
    logging::start_with(level, format, traces.as_ref().map(Traces::tracer));
    let mut signals = Signals::new()?;
    if settings.has_only_plugin_objects() {
        // If this fails, the directory is reported as missing.
        drop(std::fs::create_dir(settings.plugins()));
    }
    if !settings.plugins().exists() && !settings.state().exists() {
        return Err(SettingsError::NoPlugins(settings.plugins().to_owned()).into());
    }
    let admin = settings.admin_listen();
    let admin = TcpListener::bind(admin).await.map_err(Error::listen(admin, "--admin-listen"))?;
    crate::state::prepare(settings.state())?;
    raise_file_limit();
    let (webhooks, api) = (Webhooks::bind(settings)?, ObjectApi::bind(settings)?);
    let listeners = Listeners { admin, webhooks, api, log: open_decision_log(settings)?.into() };

    let plane = tokio::select! {
        plane = start_local(settings, listeners.webhooks.as_ref()) => plane?,
        () = signals.next() => return Ok(()),
    };
    let result = serve(settings, listeners, plane.as_ref(), &mut signals).await;
    if let Some(plane) = plane {
        plane.stop().await;
    }
    OptionFuture::from(traces.map(Traces::flush)).await;
    result
}

fn open_decision_log(settings: &Settings) -> Result<DecisionLog, SettingsError> {
    let file = settings.decision_log.clone().filter(|file| !file.ends_with("-"));
    let log = DecisionLog::open(file.clone(), settings.log_decisions.unwrap_or_default());
    log.map_err(|error| SettingsError::DecisionLog(file.unwrap_or_default(), error))
}

async fn start_local(settings: &Settings, webhooks: Option<&Webhooks>) -> Result<Option<ControlPlane>, Error> {
    let Some(webhooks) = webhooks.filter(|_| settings.is_local()) else { return Ok(None) };
    info!("starting a private control plane");
    let options =
        Options { api_server_flags: vec![webhooks.authorization_flag(settings.state())?], ..Options::default() };
    let plane = ControlPlane::start_with(&settings.state().join("local"), options).await?;
    info!("its etcd is at {}; for kubectl: export KUBECONFIG={}", plane.etcd_url(), plane.kubeconfig().display());
    Ok(Some(plane))
}

async fn serve(
    settings: &Settings,
    Listeners { admin, webhooks, api, log }: Listeners,
    plane: Option<&ControlPlane>,
    signals: &mut Signals,
) -> Result<(), Error> {
    let state = cluster_state::directory(settings);
    let configured = open_sources(settings, plane, Some(&state)).await?;
    let reports = Reports::of(settings, configured.cluster())?;
    let restored = tokio::select! {
        restored = cluster_state::restore(settings, &state, &configured, &admin) => restored?,
        () = signals.next() => return Ok(()),
    };
    let mut objects = PluginObjects::start(settings, configured.cluster()).await?;
    let exemptions = configured.cluster().filter(|_| settings.uses_exemptions());
    let exemptions = OptionFuture::from(exemptions.map(ExemptionObjects::start)).await;
    let campaign = election::start(settings, &configured, &state)?;
    let (cluster, ConfiguredSources { sources, clusters, store, .. }) = (configured.cluster(), configured);
    let mut environment = Environment {
        leadership: campaign.as_ref().map(Campaign::leadership).unwrap_or_default(),
        ..settings.environment(sources, Some(settings.state().join("compiled")))?
    };
    environment.namespace = environment.namespace.or_else(election::pod_namespace);
    if let Some(restored) = restored {
        restored.keep_saving(environment.leadership.clone());
    }
    let mut plugins: Vec<Box<dyn PluginSource>> = vec![Box::new(settings.directory(settings.plugins()))];
    plugins.extend(objects.as_ref().map(PluginObjects::source));
    let (archive, tenant_label) = (settings.archive(), settings.tenant_label.clone());
    let engine = Arc::new(Engine::start(environment, plugins, &state, archive, settings.sampler(), tenant_label)?);
    if let Some(cluster) = cluster.clone().filter(|_| settings.writes_events()) {
        tokio::spawn(crate::events::report_removals(cluster, engine.clone(), settings.installation().to_owned()));
    }
    log.clone().listen_to_shadows(engine.decisions());
    let (requests, statuses) = (Requests::default(), Statuses::default());
    let setup = settings.setup(plane.map(ControlPlane::kubeconfig));
    let socket = AdminSocket::start(settings.state(), engine.clone(), statuses.clone(), setup).await;
    let socket = socket.inspect_err(|error| warn!("{error}; `reeve why` and `reeve plugin release` need it"));
    crate::remote::serve(settings, &engine, cluster.clone(), &statuses).await?;
    if webhooks.is_some() || api.is_some() {
        tokio::spawn(reeve_webhooks::close_connections_while_stale(engine.clone(), requests.clone()));
    }
    let registration = webhooks
        .map(|webhooks| webhooks.serve(settings, &engine, log.clone(), cluster, requests.clone(), statuses.clone()))
        .transpose()?;
    let api = api
        .zip(store)
        .map(|(api, store)| api.serve(settings, &engine, log, store, clusters, requests.clone()))
        .transpose()?;
    objects.iter_mut().for_each(|objects| objects.report_on(settings, &engine, statuses.clone()));
    let exemptions = exemptions.map(|exemptions| exemptions.report_on(&engine, settings.keeps_reports()));
    let reports = reports.map(|reports| reports.keep(&engine));
    info!("status is at http://{}/status", admin.local_addr()?);
    tokio::spawn(reeve_console::serve(admin, engine.clone(), statuses));

    let server_exit = async {
        match plane {
            Some(plane) => plane.exited().await,
            None => std::future::pending().await,
        }
    };
    let result = tokio::select! {
        () = signals.next() => Ok(()),
        error = server_exit => Err(error.into()),
    };
    info!("stopping");
    drop(reports);
    engine.turn_unready();
    requests.start_draining();
    let drain = async {
        tokio::join!(
            OptionFuture::from(campaign.map(Campaign::resign)),
            sleep(settings.shutdown_delay.unwrap_or_default())
        );
        drop(timeout(STOP_TIMEOUT, requests.drained()).await);
        drop((registration, exemptions, api, socket));
        drop(timeout(STOP_TIMEOUT, OptionFuture::from(objects.map(PluginObjects::leave))).await);
        drop(timeout(STOP_TIMEOUT, state.flush()).await);
        drop(timeout(STOP_TIMEOUT, engine.stop()).await);
    };
    tokio::select! {
        () = drain => {}
        () = signals.next() => {}
    }
    result
}

struct Signals([Signal; 2]);

impl Signals {
    fn new() -> std::io::Result<Self> {
        Ok(Self([signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?]))
    }

    async fn next(&mut self) {
        let [interrupt, terminate] = &mut self.0;
        tokio::select! {
            _ = interrupt.recv() => {}
            _ = terminate.recv() => {}
        }
    }
}
