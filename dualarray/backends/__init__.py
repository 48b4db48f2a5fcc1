"""Back ends. Each sees kernel IR and buffers, through `protocol.Backend`, and never a derivative."""
