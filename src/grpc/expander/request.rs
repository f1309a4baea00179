//! Reads a `BestOptionsRequest`. It repeats every pod for every option, so only their requests are kept, as counts and sums.

use std::{
    collections::HashMap,
    hash::{BuildHasher, DefaultHasher, Hash, Hasher},
};

use prost::Message;
use tonic::{Status, body::Body};

use super::stream::{End, Stream, Value};
use crate::{
    fleet::{Candidate, Size},
    grpc::{
        fields::{self, malformed},
        k8s, limits, pricing,
        wire::PROVISIONING_REQUEST,
    },
};

/// More than can arrive before the deadline.
const MAX_REQUEST_BYTES: usize = 1 << 30;

/// etcd stores no object of over 1.5 MiB.
const MAX_POD_BYTES: usize = 2 << 20;

const MAX_OPTIONS: usize = 5000;

/// For the ids of all options together.
const MAX_ID_BYTES: usize = 1 << 20;

/// Under 1 MiB. Any further pods are decoded each time that they come.
const MAX_KNOWN_PODS: usize = 10_000;

// The numbers of the request's field, and of an option's.
const OPTION: u64 = 1;
const GROUP_ID: u64 = 1;
const NODE_COUNT: u64 = 2;
const PODS: [u64; 2] = [4, 5];

// The numbers of a pod's spec, and of its node selector, affinity and tolerations.
const SPEC: usize = 2;
const PLACEMENT: [usize; 3] = [7, 18, 22];

/// All that is kept of a pod.
#[derive(Clone, Copy)]
struct Pod {
    requests: Size,
    placement: u64,
    is_atomic: bool,
}

/// A request's pods by a digest of their bytes, so that each is decoded once however many options have it.
#[derive(Default)]
struct KnownPods {
    digests: foldhash::quality::RandomState,
    by_digest: HashMap<u64, Pod>,
}

pub async fn read(body: Body) -> Result<Vec<Candidate>, Status> {
    let (mut stream, end) = Stream::open(body).await?;
    at_most(stream.left(end), MAX_REQUEST_BYTES, "the request")?;
    let (mut candidates, mut id_bytes, mut pods) = (Vec::new(), 0, KnownPods::default());
    while let Some(field) = stream.field(end).await? {
        match field {
            (OPTION, Value::Bytes(_)) if candidates.len() == MAX_OPTIONS => {
                return Err(Status::out_of_range(format!(
                    "the request has more than the limit of {MAX_OPTIONS} options"
                )));
            }
            (OPTION, Value::Bytes(end)) => {
                candidates.push(read_option(&mut stream, end, &mut id_bytes, &mut pods).await?)
            }
            (_, Value::Bytes(end)) => stream.skip(end).await?,
            (_, Value::Number(_)) => {}
        }
    }
    Ok(candidates)
}

async fn read_option(
    stream: &mut Stream,
    end: End,
    id_bytes: &mut usize,
    pods: &mut KnownPods,
) -> Result<Candidate, Status> {
    // Some autoscalers send each pod in both generations' fields. Whichever comes first counts.
    let (mut candidate, mut generation) = (Candidate::default(), None);
    while let Some(field) = stream.field(end).await? {
        match field {
            (GROUP_ID, Value::Bytes(end)) => {
                *id_bytes += stream.left(end);
                at_most(*id_bytes, MAX_ID_BYTES, "the sum of the groups' ids")?;
                candidate.group = String::from_utf8(stream.read(end).await?).map_err(|_| malformed())?;
            }
            (NODE_COUNT, Value::Number(count)) => candidate.nodes = count.try_into().unwrap_or_default(),
            (number, Value::Bytes(end)) if PODS.contains(&number) && *generation.get_or_insert(number) == number => {
                at_most(stream.left(end), MAX_POD_BYTES, "a pod")?;
                let pod = pods.read(&mut stream.read(end).await?)?;
                candidate.is_atomic |= pod.is_atomic;
                candidate.add_pod(pod.requests, pod.placement);
            }
            (_, Value::Bytes(end)) => stream.skip(end).await?,
            (_, Value::Number(_)) => {}
        }
    }
    Ok(candidate)
}

impl KnownPods {
    fn read(&mut self, bytes: &mut [u8]) -> Result<Pod, Status> {
        let digest = self.digests.hash_one(&*bytes);
        if let Some(pod) = self.by_digest.get(&digest) {
            return Ok(*pod);
        }
        let pod = decode(bytes)?;
        if self.by_digest.len() < MAX_KNOWN_PODS {
            self.by_digest.insert(digest, pod);
        }
        Ok(pod)
    }
}

fn decode(pod: &mut [u8]) -> Result<Pod, Status> {
    limits::enforce_on_pod(pod)?;
    let placement = placement_of(pod)?;
    let pod = k8s::Pod::decode(&*pod).map_err(|error| Status::invalid_argument(format!("a pod: {error}")))?;
    let annotations = pod.metadata.unwrap_or_default().annotations;
    let is_atomic = PROVISIONING_REQUEST.iter().any(|key| annotations.contains_key(*key));
    // One pod's odd amount must not cost all the others their choice.
    Ok(Pod { requests: pricing::size_of(&pod.spec.unwrap_or_default()).unwrap_or_default(), placement, is_atomic })
}

/// A digest that is the same for pods which ask for the same nodes.
fn placement_of(mut pod: &mut [u8]) -> Result<u64, Status> {
    let mut digest = DefaultHasher::new();
    while let Some(mut part) = fields::take(&mut pod)? {
        while part.number == SPEC
            && let Some(field) = fields::take(&mut part.value)?
        {
            if PLACEMENT.contains(&field.number) {
                (field.number, field.value).hash(&mut digest);
            }
        }
    }
    Ok(digest.finish())
}

fn at_most(bytes: usize, limit: usize, what: &str) -> Result<(), Status> {
    if bytes > limit {
        return Err(Status::out_of_range(format!("{what} is larger than the limit of {} MiB", limit >> 20)));
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use bytes::Bytes;
    use futures::{FutureExt, stream};
    use http_body_util::StreamBody;
    use hyper::body::Frame;
    use proptest::{collection::vec, prelude::*};

    use super::*;
    use crate::{grpc::generated::grpcplugin, testing::seeded};

    fn read_in_chunks(message: &[u8], size: usize) -> Result<Vec<(String, u32)>, tonic::Code> {
        let framed = [&[0], &(message.len() as u32).to_be_bytes()[..], message].concat();
        let frames: Vec<_> =
            framed.chunks(size).map(|it| Ok::<_, Status>(Frame::data(Bytes::from(it.to_vec())))).collect();
        let candidates = read(Body::new(StreamBody::new(stream::iter(frames)))).now_or_never().unwrap();
        Ok(candidates.map_err(|status| status.code())?.into_iter().map(|it| (it.group, it.nodes)).collect())
    }

    #[test]
    fn each_pod_counts_as_itself_every_time_even_when_there_are_too_many_to_remember() {
        let pod = |cpus: usize| {
            let overhead = [("cpu".into(), k8s::Quantity { string: Some(cpus.to_string()) })].into();
            k8s::Pod { spec: Some(k8s::PodSpec { overhead, ..Default::default() }), metadata: None }.encode_to_vec()
        };
        let (mut known, all) = (KnownPods::default(), 1..MAX_KNOWN_PODS + 10);
        for cpus in all.clone().chain(all) {
            assert_eq!(known.read(&mut pod(cpus)).unwrap().requests.cpus, cpus as f64);
        }
        assert_eq!(known.by_digest.len(), MAX_KNOWN_PODS);
    }

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn a_request_reads_the_same_however_it_is_cut_up(options in vec(any::<(String, i32)>(), 0..4), size in 1..40_usize) {
            let pod = k8s::Pod { spec: Some(k8s::PodSpec::default()), metadata: None }.encode_to_vec();
            let option = |(id, count): &(String, i32)| grpcplugin::Option {
                node_group_id: id.clone(),
                node_count: *count,
                debug: id.repeat(9),
                pod: vec![pod.clone()],
                pod_bytes: vec![pod.clone()],
            };
            let request = grpcplugin::BestOptionsRequest {
                options: options.iter().map(option).collect(),
                node_map: [("a".into(), vec![0xff; 200])].into(),
                ..Default::default()
            };
            let expected = options.into_iter().map(|(id, count)| (id, count.max(0).cast_unsigned())).collect();
            prop_assert_eq!(read_in_chunks(&request.encode_to_vec(), size), Ok(expected));
        }

        #[test]
        fn any_bytes_are_read_or_called_invalid(bytes in vec(prop_oneof![0..48_u8, any::<u8>()], 0..24)) {
            let code = read_in_chunks(&bytes, 7).err();
            prop_assert!(code.is_none_or(|code| code == tonic::Code::InvalidArgument));
        }
    }
}
