# The paper's data, sizes and optimiser. For GPUs.
systems=(SmallVoc{,.rev,.mixs} Pre-translation{,.mono} BigVoc{,.rev,.mixs})
train=(europarl commentary crawl)
in_domain=(train.tags.de-en)
mono=(news)
valid=IWSLT17.TED.tst2013.de-en
tests=(IWSLT17.TED.tst2014.de-en)
back_translations=4500000 # about as many as there are real pairs
small_vocabulary=40000
big_vocabulary=80000
training=(--arch bahdanau_lstm --criterion kit_cross_entropy --optimizer adadelta --lr 1
    --clip-norm 1 --batch-size 80 --dropout 0 --word-dropout 0 --max-update 600000
    --best-checkpoint-metric bleu --patience 5 --keep-last-epochs 4
    --save-interval-updates 30000 --keep-interval-updates 4)
pretranslation_training=()
adapting=(--dropout 0.2 --word-dropout 0.1 --save-interval-updates 0)
speech=(segments stream)
punctuation_training+=(--max-tokens 8000 --max-epoch 2)

get_corpus() {
    get_ted "$1"
    from_mtdata Statmt-europarl_wmt13-7-deu-eng "$1/europarl" de en
    from_mtdata Statmt-news_commentary_wmt18-13-deu-eng "$1/commentary" de en
    from_mtdata Statmt-commoncrawl_wmt13-1-deu-eng "$1/crawl" de en
    local news=${NEWS_URL:-https://data.statmt.org/news-crawl} language
    for language in de en; do
        fetch "$news/$language/news.2015.$language.shuffled.deduped.gz" "$1/news.$language.gz"
    done
}
