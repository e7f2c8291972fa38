//! The fields of a KubeletConfiguration, by type. One of the wrong type keeps the kubelet from starting.

use std::sync::LazyLock;

use drover_manifest::{FieldPath, Finding, is_duration, printable, schema};
use serde_json::{Value, json};

const DURATIONS: &str = "containerLogMonitorInterval cpuCFSQuotaPeriod cpuManagerReconcilePeriod \
    evictionPressureTransitionPeriod fileCheckFrequency httpCheckFrequency imageMaximumGCAge \
    imageMinimumGCAge nodeStatusReportFrequency nodeStatusUpdateFrequency runtimeRequestTimeout \
    shutdownGracePeriod shutdownGracePeriodCriticalPods streamingConnectionIdleTimeout syncFrequency \
    volumeStatsAggPeriod";

const FLAGS: &str = "cgroupsPerQOS cpuCFSQuota enableContentionProfiling enableControllerAttachDetach \
    enableDebugFlagsHandler enableDebuggingHandlers enableProfilingHandler enableServer \
    enableSystemLogHandler enableSystemLogQuery failCgroupV1 failSwapOn kernelMemcgNotification \
    localStorageCapacityIsolation makeIPTablesUtilChains mergeDefaultEvictionSettings \
    protectKernelDefaults registerNode rotateCertificates runOnce seccompDefault serializeImagePulls \
    serverTLSBootstrap singleProcessOOMKill";

const LARGE_NUMBERS: &str = "maxOpenFiles podPidsLimit";

const LISTS: &str = "allowedUnsafeSysctls clusterDNS enforceNodeAllocatable \
    preloadedImagesVerificationAllowlist tlsCipherSuites";

const MAPS: &str = "cpuManagerPolicyOptions evictionHard evictionMinimumReclaim evictionSoft \
    evictionSoftGracePeriod kubeReserved qosReserved systemReserved topologyManagerPolicyOptions";

const NUMBERS: &str = "containerLogMaxFiles containerLogMaxWorkers eventBurst eventRecordQPS \
    evictionMaxPodGracePeriod healthzPort imageGCHighThresholdPercent imageGCLowThresholdPercent \
    iptablesDropBit iptablesMasqueradeBit kubeAPIBurst kubeAPIQPS maxParallelImagePulls maxPods \
    nodeLeaseDurationSeconds nodeStatusMaxImages oomScoreAdj podsPerCore port readOnlyPort registryBurst \
    registryPullQPS";

const TEXTS: &str = "address apiVersion cgroupDriver cgroupRoot clusterDomain \
    configMapAndSecretChangeDetectionStrategy containerLogMaxSize containerRuntimeEndpoint contentType \
    cpuManagerPolicy hairpinMode healthzBindAddress imagePullCredentialsVerificationPolicy \
    imageServiceEndpoint kind kubeReservedCgroup kubeletCgroups memoryManagerPolicy \
    memoryReservationPolicy podCIDR podLogsDir providerID reservedSystemCPUs resolvConf \
    showHiddenMetricsForVersion staticPodPath staticPodURL systemCgroups systemReservedCgroup \
    tlsCertFile tlsMinVersion tlsPrivateKeyFile topologyManagerPolicy topologyManagerScope \
    volumePluginDir";

const SECTIONS: &str = "authentication authorization crashLoopBackOff featureGates logging memorySwap \
    staticPodURLHeader tracing userNamespaces";

const LISTS_OF_SECTIONS: &str = "registerWithTaints reservedMemory shutdownGracePeriodByPodPriority";

pub(super) fn schema() -> &'static Value {
    static SCHEMA: LazyLock<Value> = LazyLock::new(|| {
        let text = json!({"type": "string"});
        let section = json!({"type": "object", "x-kubernetes-preserve-unknown-fields": true});
        let types = [
            (DURATIONS, text.clone()),
            (FLAGS, json!({"type": "boolean"})),
            (LARGE_NUMBERS, json!({"type": "integer", "format": "int64"})),
            (LISTS, json!({"type": "array", "items": text})),
            (LISTS_OF_SECTIONS, json!({"type": "array", "items": section})),
            (MAPS, json!({"type": "object", "additionalProperties": text})),
            (NUMBERS, json!({"type": "integer"})),
            (SECTIONS, section),
            (TEXTS, text),
            ("memoryThrottlingFactor", json!({"type": "number"})),
            ("tlsCurvePreferences", json!({"type": "array", "items": {"type": "integer"}})),
        ];
        let fields = types.iter().flat_map(|(names, kind)| names.split(' ').map(|name| (name, kind.clone())));
        json!({"type": "object", "properties": Value::from_iter(fields)})
    });
    &SCHEMA
}

/// Wrong types as errors, and unknown fields as warnings.
pub(super) fn check(settings: &Value, at: &FieldPath) -> Vec<Finding> {
    let bad_duration = |name| {
        let text = settings[name].as_str().filter(|text| !is_duration(text))?;
        let fault = Finding::error(at.key(name), format!("`{}` is not a duration", printable(text)));
        Some(fault.help("write one such as 30s or 1h30m"))
    };
    let mut findings = schema::check(settings, schema(), at);
    findings.extend(DURATIONS.split(' ').filter_map(bad_duration));
    findings
}
