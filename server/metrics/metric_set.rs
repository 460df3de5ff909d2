//! The values of one scrape, and their text in the OpenMetrics format.

use std::{collections::BTreeMap, fmt};

use prometheus_client::{
    collector::Collector,
    encoding::{DescriptorEncoder, MetricEncoder, NoLabelSet, text},
    metrics::MetricType,
    registry::Registry,
};

use crate::server::store::CallMetrics;

/// A histogram's bounds are the powers of two from 1 to this power: in seconds, a little over two hours.
const LAST_POWER: usize = 13;

/// The values are names and fixed words, which need no escaping.
type Labels = Vec<(&'static str, String)>;

#[derive(Debug, Default)]
pub struct MetricSet(BTreeMap<&'static str, Family>);

#[derive(Debug)]
pub struct Family {
    help: &'static str,
    kind: MetricType,
    series: BTreeMap<Labels, Series>,
}

#[derive(Debug, Default)]
struct Series {
    sum: f64,
    /// A histogram's counts. The last bucket has no upper bound.
    buckets: [u64; LAST_POWER + 2],
}

impl MetricSet {
    pub fn gauge(&mut self, name: &'static str, help: &'static str) -> &mut Family {
        self.family(name, help, MetricType::Gauge)
    }

    pub fn counter(&mut self, name: &'static str, help: &'static str) -> &mut Family {
        self.family(name, help, MetricType::Counter)
    }

    pub fn histogram(&mut self, name: &'static str, help: &'static str) -> &mut Family {
        self.family(name, help, MetricType::Histogram)
    }

    fn family(&mut self, name: &'static str, help: &'static str, kind: MetricType) -> &mut Family {
        self.0.entry(name).or_insert(Family { help, kind, series: BTreeMap::new() })
    }

    pub fn into_text(self, calls: &CallMetrics) -> String {
        let (mut registry, mut page) = (Registry::with_prefix("drover"), String::new());
        calls.register(&mut registry);
        registry.register_collector(Box::new(self));
        text::encode(&mut page, &registry).expect("a string takes any text");
        page
    }
}

impl Family {
    pub fn add(&mut self, labels: &[(&'static str, &str)], value: f64) {
        self.series(labels).sum += value;
    }

    /// Adds `count` observations whose total is `sum`. Each is at most 2 to the power of `power`.
    pub fn observe(&mut self, labels: &[(&'static str, &str)], power: i32, count: f64, sum: f64) {
        let series = self.series(labels);
        series.sum += sum;
        series.buckets[usize::try_from(power).unwrap_or_default().min(LAST_POWER + 1)] += count as u64;
    }

    fn series(&mut self, labels: &[(&'static str, &str)]) -> &mut Series {
        self.series.entry(labels.iter().map(|(key, value)| (*key, value.to_string())).collect()).or_default()
    }
}

impl Series {
    fn encode(&self, kind: MetricType, encoder: &mut MetricEncoder) -> fmt::Result {
        match kind {
            MetricType::Counter => encoder.encode_counter::<NoLabelSet, _, f64>(&self.sum, None),
            MetricType::Histogram => {
                let bounds = (0..=LAST_POWER).map(|power| f64::from(1u32 << power)).chain([f64::INFINITY]);
                let buckets: Vec<_> = bounds.zip(self.buckets).collect();
                encoder.encode_histogram::<NoLabelSet>(self.sum, self.buckets.iter().sum(), &buckets, None)
            }
            _ => encoder.encode_gauge(&self.sum),
        }
    }
}

impl Collector for MetricSet {
    fn encode(&self, mut encoder: DescriptorEncoder) -> fmt::Result {
        for (name, family) in &self.0 {
            let mut encoder = encoder.encode_descriptor(name, family.help, None, family.kind)?;
            for (labels, series) in &family.series {
                match labels.is_empty() {
                    true => series.encode(family.kind, &mut encoder)?,
                    false => series.encode(family.kind, &mut encoder.encode_family(labels)?)?,
                }
            }
        }
        Ok(())
    }
}
