"""install.jsonl as a video: `log` is read, `storyboard` paces it into `screen`s, and these go to `paint` and `film`."""
