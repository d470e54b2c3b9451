// Gives the precompiled header a target that every library can share.
