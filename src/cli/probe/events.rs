//! `outrigger events`.

use std::io::{self, Write};

use anyhow::bail;
use tokio::task::spawn_blocking;

use crate::{
    cli::output::{self, Format},
    cloud::plain_text,
    grpc::ops::{Event, ListEventsRequest},
};

#[derive(clap::Args)]
#[group(skip)]
pub struct Args {
    /// Only this group's: its id, or a part of it that no other has
    #[arg(value_parser = clap::builder::NonEmptyStringValueParser::new())]
    group: Option<String>,

    /// Go on with new events. JSON and YAML are then a document for each, not one list
    #[arg(short, long)]
    follow: bool,

    #[command(flatten)]
    probe: super::Args,
}

pub async fn run(Args { group, follow, probe }: Args) -> anyhow::Result<()> {
    let (mut client, format) = probe.connect().await?;
    let request = ListEventsRequest { group: group.unwrap_or_default(), follow };
    if !follow {
        let mut events = Vec::new();
        client
            .events(request, async |event| {
                events.push(event);
                Ok(())
            })
            .await?;
        return output::show(&events, format, |events| events.iter().map(line).collect());
    }
    // A reader that pauses must not keep us from answering the server's pings.
    match client.events(request, async |event| spawn_blocking(move || show_one(&event, format)).await?).await {
        Ok(()) => bail!("the server has stopped"),
        // A reader such as `head` has had enough.
        Err(error) if error.downcast_ref::<io::Error>().is_some_and(|it| it.kind() == io::ErrorKind::BrokenPipe) => {
            Ok(())
        }
        Err(error) => Err(error),
    }
}

fn show_one(event: &Event, format: Format) -> anyhow::Result<()> {
    let text = match format {
        Format::Table => line(event),
        Format::Json => output::to_json(event)?,
        Format::Yaml => format!("---\n{}", output::to_yaml(event)?),
    };
    Ok(io::stdout().write_all(text.as_bytes())?)
}

fn line(event: &Event) -> String {
    let [time, kind, group, text] =
        [&event.time, &event.kind, event.group.as_deref().unwrap_or("-"), &event.text].map(plain_text);
    format!("{time}  {kind:<15}  {group}  {text}\n")
}
