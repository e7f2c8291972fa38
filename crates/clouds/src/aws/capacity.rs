//! What an instance type offers.

use drover_machines::Capacity;

use super::client::{Client, unclear};
use super::config::Config;
use super::query::Query;
use super::refusal::Failure;
use super::xml::Element;
use super::{request, resolve};

/// EC2's names and Kubernetes's. An old type lists `i386` before `x86_64`.
const ARCHITECTURES: [(&str, &str); 2] = [("x86_64", "amd64"), ("arm64", "arm64")];

pub async fn of(client: &Client<'_>, config: &Config) -> Result<Capacity, Failure> {
    let name = match config.instance_type.as_str() {
        "" => request::default_type(&resolve::image(client, &config.ami).await?),
        named => named,
    };
    let query = Query::ec2("DescribeInstanceTypes").with("InstanceType.1", name);
    let types = client.list(&query, "instanceTypeSet").await?;
    Ok(types.first().and_then(read).ok_or_else(|| unclear(&query, "the answer has no vCPUs or no memory"))?)
}

fn read(item: &Element) -> Option<Capacity> {
    let supported = item.items("processorInfo/supportedArchitectures");
    let architecture = ARCHITECTURES.iter().find(|(name, _)| supported.iter().any(|each| each.is(name)));
    let counts = item.items("gpuInfo/gpus").iter().filter_map(|gpu| gpu.text("count").parse().ok());
    Some(Capacity {
        cpus: item.text("vCpuInfo/defaultVCpus").parse().ok()?,
        memory_mib: item.text("memoryInfo/sizeInMiB").parse().ok()?,
        gpus: counts.fold(0, u32::saturating_add),
        architecture: architecture.map(|(_, label)| (*label).to_owned()),
    })
}
