//! The huge pages that Bottlerocket sets aside before the kubelet starts.

use serde_json::Value;

use super::{
    unread::{Cause, Topic, Unread},
    yaml::{items, text_of},
};
use crate::node::{
    Quantity, Resources,
    resource::{HUGE_PAGES_1GI, HUGE_PAGES_2MI},
};

/// Each size's resource, its MiB, and how the kernel's command line spells it.
const SIZES: [(&str, u64, &str); 2] = [(HUGE_PAGES_2MI, 2, "2M"), (HUGE_PAGES_1GI, 1024, "1G")];

/// There are three ways to ask for them, which take effect in this order.
pub fn of_bottlerocket(settings: &Value, unread: &mut Unread) -> Resources {
    let (boot, kernel) = (&settings["boot"]["kernel-parameters"], &settings["kernel"]);
    let spelt = |value: &Value| text_of(value).to_uppercase().replace('B', "");
    let usual = items(&boot["default_hugepagesz"]).first().map_or("2M".to_owned(), spelt);
    let mut pages = Resources::new();
    for (name, mib, size) in SIZES {
        let is_its = |index| items(&boot["hugepagesz"]).get(index).map_or(usual.clone(), spelt) == size;
        let at_boot = items(&boot["hugepages"]).iter().enumerate().filter(|(index, _)| is_its(*index));
        let by_sysctl = ["vm.nr_hugepages", "vm/nr_hugepages"].map(|key| &kernel["sysctl"][key]);
        let by_table = &kernel["hugepages"]["static"][name.trim_start_matches("hugepages-")]["count"];
        let asked = at_boot.map(|(_, count)| count).chain(by_sysctl.into_iter().filter(|_| usual == size));
        match asked.chain([by_table]).rfind(|count| !count.is_null()).map(|it| text_of(it).parse::<u32>()) {
            None | Some(Ok(0)) => {}
            Some(Ok(count)) => _ = pages.insert(name.to_owned(), Quantity::from_mib(u64::from(count) * mib)),
            Some(Err(_)) => unread.add(Cause::Malformed, [Topic::Resource(name)]),
        }
    }
    pages
}
