//! The table of programs, their supported versions and their pinned packages.

use std::fmt;

use crate::version::{Range, Version};

/// A program that drover runs.
#[derive(Clone, Copy, Debug, Eq, Hash, PartialEq)]
pub enum Tool {
    /// The store behind the API server.
    Etcd,
    /// The Kubernetes API server.
    KubeApiserver,
    /// Kubernetes' built-in controllers.
    KubeControllerManager,
    /// The Kubernetes scheduler.
    KubeScheduler,
    /// The Kubernetes command-line client.
    Kubectl,
    /// Builds kustomizations.
    Kustomize,
    /// Renders charts.
    Helm,
}

impl Tool {
    /// The program's file name.
    pub fn name(self) -> &'static str {
        match self {
            Self::Etcd => "etcd",
            Self::KubeApiserver => "kube-apiserver",
            Self::KubeControllerManager => "kube-controller-manager",
            Self::KubeScheduler => "kube-scheduler",
            Self::Kubectl => "kubectl",
            Self::Kustomize => "kustomize",
            Self::Helm => "helm",
        }
    }
}

impl fmt::Display for Tool {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

/// Programs that are released together, and so are always taken from one place.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Package {
    /// What to call it in messages.
    pub title: &'static str,
    pub tools: &'static [Tool],
    /// The arguments that make each tool print its own version and exit.
    pub version_args: &'static [&'static str],
    /// The versions that are accepted from `PATH`.
    pub supported: Range,
    /// The file's name in the channel.
    pub file: &'static str,
    pub size: u64,
    pub sha256: &'static str,
}

impl Package {
    /// Says what `PATH` must hold for this package not to be fetched.
    pub fn requirement(&self) -> String {
        let names: Vec<_> = self.tools.iter().map(|tool| tool.name()).collect();
        let together = if names.len() > 1 { ", in one directory and of one minor version" } else { "" };
        format!("{} ({}{together})", names.join(", "), self.supported)
    }
}

/// Every tool is in exactly one package.
pub(crate) const PACKAGES: &[Package] = &[
    Package {
        title: "etcd 3.4.16",
        tools: &[Tool::Etcd],
        version_args: &["--version"],
        supported: Range { oldest: Version::new(3, 4), newest: None },
        file: "etcd-3.4.16-ha8f183a_0.tar.bz2",
        size: 23_939_076,
        sha256: "0ecaf7feef2caa0eb0d9f7fb5054c40a54d269167020ec870f8697617361e8a4",
    },
    Package {
        title: "Kubernetes 1.34.3",
        tools: &[Tool::KubeApiserver, Tool::KubeControllerManager, Tool::KubeScheduler],
        version_args: &["--version"],
        // The oldest API that drover's Kubernetes types describe.
        supported: Range { oldest: Version::new(1, 33), newest: None },
        file: "kubernetes-server-1.34.3-h6950dcc_0.conda",
        size: 62_080_794,
        sha256: "631a0431adb3dde7c9599b4dc0f8b8b2c53d2c7bb3b1dc558f66adef0024c907",
    },
    Package {
        title: "kubectl 1.34.3",
        tools: &[Tool::Kubectl],
        version_args: &["version", "--client"],
        // Kubernetes supports a client within one minor version of the server.
        supported: Range { oldest: Version::new(1, 33), newest: Some(Version::new(1, 35)) },
        file: "kubernetes-client-1.34.3-h6950dcc_0.conda",
        size: 26_335_888,
        sha256: "1d64241b9bc5bd6513094543b98e19ce80918b9df392cee6e001aebaafadcc8e",
    },
    Package {
        title: "kustomize 5.8.1",
        tools: &[Tool::Kustomize],
        version_args: &["version"],
        supported: Range { oldest: Version::new(5, 0), newest: None },
        file: "kustomize-5.8.1-ha8f183a_0.conda",
        size: 8_858_163,
        sha256: "be2209a7226f840c39efa6a794706dbabcea5638fa4c31c658b513a95d3c8856",
    },
    Package {
        title: "helm 4.2.0",
        tools: &[Tool::Helm],
        version_args: &["version", "--short"],
        supported: Range { oldest: Version::new(4, 0), newest: None },
        file: "kubernetes-helm-4.2.0-h519d9b9_0.conda",
        size: 14_583_884,
        sha256: "3ffe57d53a8e727ac8c896efad0c2cd334bda2aa9d79332a0b63beccbbff693b",
    },
];

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_tool_is_in_exactly_one_package() {
        use Tool::*;
        for tool in [Etcd, KubeApiserver, KubeControllerManager, KubeScheduler, Kubectl, Kustomize, Helm] {
            assert_eq!(PACKAGES.iter().filter(|package| package.tools.contains(&tool)).count(), 1, "{tool}");
        }
    }

    #[test]
    fn each_pinned_version_is_supported_and_is_the_one_in_its_title() {
        for package in PACKAGES {
            let (_, pinned) = package.title.split_once(' ').unwrap();
            assert!(package.file.contains(&format!("-{pinned}-")), "{}", package.file);
            assert!(package.supported.contains(Version::find(pinned).unwrap()), "{}", package.file);
        }
    }
}
