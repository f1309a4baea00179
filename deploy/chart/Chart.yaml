apiVersion: v2
name: outrigger
description: Node groups on AWS, Azure and Google Cloud for an unmodified cluster-autoscaler, served over mutual TLS
type: application
version: 0.1.0
appVersion: 0.1.0
