//! The parts that Google bills a machine as, and what they add up to.

use super::skus::{Catalogue, LOCAL_SSD, WINDOWS_LICENCE};
use crate::{
    cloud::{gce::template::type_name::TypeName, price_cache::Rates},
    node::Product,
};

/// One rate covers the CPUs, memory and share of a GPU of `g4-standard-6`. Larger shares are several of it.
const GPU_SLICE: &str = "1/8 vgpu no lssd";
const CPUS_A_SLICE: f64 = 6.0;
const SLICES_A_GPU: f64 = 8.0;

/// So many of a part, which goes by the first of these names that has a rate.
struct Line(f64, Vec<String>);

impl Rates for Catalogue {
    /// A part that has no rate leaves the machine without a price.
    fn price(&self, product: &Product) -> Result<(f64, &str), String> {
        let (mut total, mut currency) = (0.0, None);
        for Line(amount, names) in lines(product, self).into_iter().filter(|Line(amount, _)| *amount > 0.0) {
            let rate = names.iter().find_map(|name| match name.as_str() {
                WINDOWS_LICENCE => self.rate(name, "global", false),
                _ => self.rate(name, &product.region, product.spot),
            });
            let rate = rate.ok_or_else(|| {
                format!("Google's catalogue has no rate like {:?}", names.first().map_or("", String::as_str))
            })?;
            if *currency.get_or_insert(rate.currency.as_str()) != rate.currency {
                return Err("its parts are priced in different currencies".into());
            }
            total += amount * rate.hourly;
        }
        let currency = currency.filter(|_| product.cpus.units() > 0);
        currency.map(|currency| (total, currency)).ok_or_else(|| "its CPUs and memory are not known".into())
    }
}

fn lines(product: &Product, catalogue: &Catalogue) -> Vec<Line> {
    let (name, cpus) = (TypeName(&product.machine_type), product.cpus.as_f64());
    let one = |amount, part: &str| Line(amount, vec![part.to_owned()]);
    let gpu_share = if name.family() == "g4" { (cpus / CPUS_A_SLICE / SLICES_A_GPU).min(1.0) } else { 1.0 };
    let mut lines = match name.0 {
        "f1-micro" => vec![one(1.0, "micro instance with burstable cpu")],
        "g1-small" => vec![one(1.0, "small instance with 1 vcpu")],
        _ if gpu_share < 1.0 && catalogue.has(GPU_SLICE) => vec![one(cpus / CPUS_A_SLICE, GPU_SLICE)],
        _ => {
            let gpus = product.gpus.iter().map(|(model, count)| Line(f64::from(*count) * gpu_share, gpu_names(model)));
            cores_and_memory(name, cpus, product.memory.as_f64() / f64::from(1 << 30)).into_iter().chain(gpus).collect()
        }
    };
    // The newer families have dearer SSDs of their own.
    let own_ssd = format!("{} instance local ssd", name.family());
    lines.push(one(product.local_ssd_gib.into(), if catalogue.has(&own_ssd) { &own_ssd } else { LOCAL_SSD }));
    lines.extend(product.windows.then(|| one(cpus, WINDOWS_LICENCE)));
    lines
}

fn cores_and_memory(name: TypeName, cpus: f64, gib: f64) -> Vec<Line> {
    let shares = [("micro", 0.25), ("small", 0.5), ("medium", 1.0)];
    let cores = shares.iter().find(|(size, _)| name.has(size)).map_or(cpus, |(_, share)| *share);
    let usual_gib_a_core = if name.family() == "n1" { 6.5 } else { 8.0 };
    let extended = if name.has("ext") { (gib - cpus * usual_gib_a_core).max(0.0) } else { 0.0 };

    let stems = stems(name);
    let named = |endings: &[&str]| {
        stems.iter().flat_map(|stem| endings.iter().map(move |ending| format!("{stem} {ending}"))).collect()
    };
    let mut lines = vec![
        Line(cores, named(&["instance core", "core"])),
        Line(gib - extended, named(&["instance ram", "ram"])),
        Line(extended, named(&["extended instance ram", "extended ram"])),
    ];
    if name.family() == "m2" {
        let premium = |part| vec![format!("memory optimized upgrade premium for memory-optimized instance {part}")];
        lines.extend([Line(cores, premium("core")), Line(gib, premium("ram"))]);
    }
    lines
}

/// How the names of a machine's cores and memory may begin.
fn stems(name: TypeName) -> Vec<String> {
    let (family, is_custom) = (name.family(), name.custom_size().is_some());
    let stem = match family {
        "n1" if is_custom => "custom",
        "n1" if name.has("megamem") || name.has("ultramem") => "memory-optimized",
        "n1" => "n1 predefined",
        "c2" => "compute optimized",
        "m1" | "m2" => "memory-optimized",
        "m3" => "m3 memory-optimized",
        "a3" if name.has("megagpu") => "a3plus",
        "a3" if name.has("ultragpu") => "a3ultra",
        _ if name.0.ends_with("-ultramem-224") => &format!("{family}ultramem224"),
        _ => {
            let custom = if is_custom { " custom" } else { "" };
            return ["", " amd", " arm"].map(|maker| format!("{family}{maker}{custom}")).into();
        }
    };
    vec![stem.to_owned()]
}

fn gpu_names(model: &str) -> Vec<String> {
    let names: &[&str] = match model {
        "nvidia-a100-80gb" => &["nvidia tesla a100 80gb gpu"],
        "nvidia-h100-mega-80gb" => &["nvidia h100 80gb mega gpu", "nvidia h100 80gb plus gpu"],
        "nvidia-h200-141gb" => &["h200 141gb gpu"],
        "nvidia-rtx-pro-6000" => &["rtx 6000 96gb"],
        _ => return vec![format!("{} gpu", model.replace('-', " "))],
    };
    names.iter().map(|name| (*name).to_owned()).collect()
}
