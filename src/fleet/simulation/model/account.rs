//! Groups that one entry of `clouds` selects together.

use async_trait::async_trait;
use futures::future::join_all;

use super::Model;
use crate::cloud::{Cloud, CloudError, Idle, Listing, Reading};

#[derive(Clone)]
pub struct Account(pub Vec<Model>);

#[async_trait]
impl Cloud for Account {
    /// Trouble with the first group fails the whole listing, and trouble with another only that group.
    async fn list(&self, _: &Idle) -> Result<Listing, CloudError> {
        let readings = join_all(self.0.iter().map(|model| model.read(model.name))).await;
        if let Some(Err(error)) = readings.first() {
            self.0.iter().for_each(|model| model.read_was_spoilt(error));
            return Err(error.clone());
        }
        let found = |(model, reading): (&Model, Reading)| Some((model.name.to_owned(), reading.transpose()?));
        Ok(Listing { groups: self.0.iter().zip(readings).filter_map(found).collect(), ..Listing::default() })
    }

    async fn read(&self, group: &str) -> Reading {
        match self.0.iter().find(|model| model.name == group) {
            Some(model) => model.read(group).await,
            None => Ok(None),
        }
    }
}
