"""The suffixes of the sound files that can be written, and of all that can be read."""

WRITTEN_SUFFIXES = (
    *(".wav", ".wave", ".bwf", ".w64", ".rf64", ".flac", ".aif", ".aifc", ".aiff", ".caf", ".au"),
    *(".ogg", ".oga", ".opus", ".mp3"),
)
SOUND_SUFFIXES = (
    *WRITTEN_SUFFIXES,
    *(".bw64", ".m4a", ".m4b", ".mp4", ".mov", ".3gp", ".aac", ".webm", ".weba", ".mka", ".mkv"),
    *(".wv", ".ape", ".wma", ".amr", ".mp2", ".snd", ".sph", ".voc"),
)
