//! Node groups on AWS, Azure and Google Cloud for an unmodified Kubernetes cluster-autoscaler.

mod cloud;
mod node;
#[cfg(test)]
mod testing;
mod text_file;
