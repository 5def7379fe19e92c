from kevalcli.engine.window import IN_FLIGHT as IN_FLIGHT
