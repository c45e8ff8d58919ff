import pytest

from testyard_base.decoding import decode


@pytest.mark.parametrize(
    ("encoding", "text"),
    [
        ("utf-8-sig", "# Größe\n磁盘已满\n"),
        ("utf-8", "id,file\nxx,xééx\n"),
        ("cp1252", "id,file\nxx,xéx\n"),
        ("utf-16", "# Größe\n磁盘已满\n"),
        ("cp1252", "Größe überschritten"),
        ("cp1252", "# Runbook\nRedémarrez le serveur après la panne.\n"),
        ("gbk", "# 手册\n磁盘已满的时候请清理日志目录并重新启动服务。\n"),
        ("shift_jis", "# 手順\nディスクがいっぱいの場合は、ログを削除してください。\n"),
    ],
)
def test_text_reads_the_same_however_it_was_saved(encoding, text):
    assert decode(text.encode(encoding)).text == text
