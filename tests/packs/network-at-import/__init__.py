import urllib.request

VERSIONS = urllib.request.urlopen("https://versions.invalid/list").read()
NODE_CLASS_MAPPINGS = {}
