//! What a running engine tells the commands beside it of its settings.

use std::{
    env,
    path::{self, Path, PathBuf},
};

use reeve_console::Setup;

use super::Settings;

impl Settings {
    /// `kubeconfig` is that of the private control plane, if there is one.
    pub(crate) fn setup(&self, kubeconfig: Option<&Path>) -> Setup {
        let absolute = |path: &Path| path::absolute(path).unwrap_or_else(|_| path.to_owned());
        let policies = self.policies.as_deref().or(Some(Path::new("policies")).filter(|it| it.exists()));
        // A list of several files has no flag that says the same.
        let of_variable =
            env::var("KUBECONFIG").ok().filter(|it| !it.is_empty() && !it.contains(':')).map(PathBuf::from);
        Setup {
            plugins: absolute(self.plugins()),
            base_plugins: self.base_plugins.iter().flatten().map(|base| absolute(base)).collect(),
            policies: policies.map(absolute),
            admin_listen: self.admin_listen().to_owned(),
            kubeconfig: kubeconfig.or(self.kubeconfig.as_deref()).or(of_variable.as_deref()).map(absolute),
            context: self.context.clone(),
            exempt_namespaces: self.exempt_namespaces().into_iter().collect(),
        }
    }

    /// The flags with which a command reads what that engine reads.
    pub fn of_engine(setup: &Setup) -> Self {
        let Setup { plugins, base_plugins, policies, admin_listen, kubeconfig, context, exempt_namespaces } =
            setup.clone();
        let (exempt_namespaces, exempt_kube_system) = (Some(exempt_namespaces), Some(false));
        let (plugins, base_plugins, admin_listen) = (Some(plugins), Some(base_plugins), Some(admin_listen));
        Self {
            plugins,
            base_plugins,
            policies,
            admin_listen,
            kubeconfig,
            context,
            exempt_namespaces,
            exempt_kube_system,
            ..Self::default()
        }
    }
}
