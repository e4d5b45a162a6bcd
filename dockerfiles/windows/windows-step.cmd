@C:\opt\comfy-test\venv\Scripts\python.exe -X utf8 -u C:\opt\comfy-test\%1.py
