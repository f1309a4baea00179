# The custom role that Outrigger needs. docs/gce.md has the command that creates it, and what each permission is for.
title: Outrigger
description: Reads managed instance groups and their templates, and changes their size.
stage: GA
includedPermissions:
  - compute.instanceGroupManagers.get
  - compute.instanceGroupManagers.list
  - compute.instanceGroupManagers.update
  - compute.instanceTemplates.get
  - compute.machineTypes.get
  - compute.regionOperations.get
  - compute.regions.get
  - compute.zoneOperations.get
