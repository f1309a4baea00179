//! The one label by which the autoscaler knows a GPU node before its GPUs show. Without it, a new node looks ready and
//! useless, and the autoscaler buys more for the same pod.

use super::{fleet::Fleet, group::Group, prices::rates::Size, requester::Requester};
use crate::node::Template;

fn has_gpus(template: &Template) -> bool {
    Size::of(&template.capacity).gpus > 0.0
}

impl Fleet {
    /// The configured one, or else one that marks just the GPU groups, or else the first cloud's.
    fn best_gpu_label(&self) -> String {
        let policy = self.policy();
        let templates = self.groups().into_iter().filter_map(|group| group.template().ok());
        let (with, without): (Vec<_>, Vec<_>) = templates.partition(|template| has_gpus(template));
        // Nodes outside our groups may have any other label, and would then never count as ready.
        let speaks_of_gpus = |key: &&str| key.contains("accelerator") || key.contains("gpu");
        let own = with.iter().take(1).flat_map(|it| it.labels.keys()).map(String::as_str).filter(speaks_of_gpus);
        let fits = |key: &&str| {
            with.iter().all(|it| it.label(key).is_some()) && without.iter().all(|it| it.label(key).is_none())
        };
        let usual = policy.usual_gpu_labels.iter().copied();
        let found = usual.clone().chain(own).find(fits).filter(|_| !with.is_empty());
        policy.gpu_label.as_deref().or(found).or(usual.clone().next()).unwrap_or_default().to_owned()
    }

    /// An autoscaler asks only once, before or after its first `Refresh`, so what it was told stays in force.
    pub fn tell_gpu_label(&self, requester: &Requester) -> String {
        let label = self.best_gpu_label();
        *requester.gpu_label.lock() = Some(label.clone());
        self.note_gpu_label_of(requester);
        label
    }

    pub(super) fn note_gpu_label_of(&self, requester: &Requester) {
        if let Some(label) = requester.gpu_label.lock().clone().filter(|_| requester.is_autoscaler()) {
            *self.shared.told_gpu_label.lock() = Some(label);
        }
    }

    pub fn gpu_label(&self) -> String {
        let told = self.shared.told_gpu_label.lock().clone();
        told.unwrap_or_else(|| self.best_gpu_label())
    }
}

impl Group {
    /// Says how to mend it, if its nodes have GPUs and not the label.
    pub fn lacks_gpu_label(&self, label: &str) -> Option<String> {
        self.template().ok().filter(|template| has_gpus(template) && template.label(label).is_none())?;
        Some(format!(
            "its nodes have GPUs but not the GPU label {label}, so the autoscaler will buy more while a new one sets \
             its GPUs up; have the kubelet set that label and declare it for the group, or set gpuLabel to one that \
             all GPU nodes have and restart the autoscaler"
        ))
    }
}
