//! Writes one family of samples at a time.

use std::fmt;

use drover_kubernetes::tally::{BOUNDS, Tally};
use prometheus_client::encoding::{DescriptorEncoder, MetricEncoder, NoLabelSet};
use prometheus_client::metrics::MetricType;

pub(super) struct Page<'a>(pub DescriptorEncoder<'a>);

/// The samples of one metric.
pub(super) struct Family<'a>(MetricEncoder<'a>);

pub(super) type Labels<'a> = &'a [(&'a str, &'a str)];

impl Page<'_> {
    /// The encoder ends a counter's name with `_total`.
    pub fn family<'a>(
        &'a mut self,
        kind: MetricType,
        name: &'a str,
        help: &str,
    ) -> Result<Family<'a>, fmt::Error> {
        self.0.encode_descriptor(name, help, None, kind).map(Family)
    }

    pub fn gauge<'a>(&'a mut self, name: &'a str, help: &str) -> Result<Family<'a>, fmt::Error> {
        self.family(MetricType::Gauge, name, help)
    }
}

impl Family<'_> {
    pub fn set(&mut self, labels: Labels<'_>, value: impl TryInto<i64>) -> fmt::Result {
        let value = value.try_into().unwrap_or(i64::MAX);
        match labels {
            [] => self.0.encode_gauge(&value),
            _ => self.0.encode_family(&labels)?.encode_gauge(&value),
        }
    }

    pub fn count(&mut self, labels: Labels<'_>, value: u64) -> fmt::Result {
        match labels {
            [] => self.0.encode_counter::<NoLabelSet, _, u64>(&value, None),
            _ => self.0.encode_family(&labels)?.encode_counter::<NoLabelSet, _, u64>(&value, None),
        }
    }

    pub fn durations(&mut self, labels: Labels<'_>, tally: &Tally) -> fmt::Result {
        let buckets: Vec<_> = BOUNDS.into_iter().zip(tally.durations).collect();
        let passes = tally.settled + tally.postponed + tally.stale + tally.failed;
        self.0.encode_family(&labels)?.encode_histogram::<NoLabelSet>(
            tally.spent.as_secs_f64(),
            passes,
            &buckets,
            None,
        )
    }
}
