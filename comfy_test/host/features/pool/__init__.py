"""What a pool's operator needs beside a run: the checks of a cluster, the nightly job, and the images to push."""
